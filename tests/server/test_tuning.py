import re
import subprocess

import pytest
from editor import applied
from raw import ARCH, Plain

pytestmark = pytest.mark.usefixtures("lean_headers")


@pytest.mark.long
def test_the_hint_shows_the_change_against_a_baseline(start, put, project):
    file = put("spill_or_array.cu")
    relaxed = file.read_text().replace("1024, 2", "256, 1")
    tight = Plain(file).kernels["_Z6cappedPKfPfi"]
    file.write_text(relaxed)
    loose = Plain(file).registers("capped")
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "base"],
    ):
        subprocess.run(["git", "-C", project, *arguments], check=True, capture_output=True)
    editor = start(file)

    # A new signature and a new place are still the same kernel.
    editor.edit(file, "\n" + relaxed.replace("256, 1", "1024, 2").replace("int n)", "int n, int)"))
    editor.idle()
    changed = (
        f"{tight['registers']} regs ({tight['registers'] - loose:+}) · spill {tight['spill_stores']} B (new)"
    )
    assert editor.labels(file)[5].startswith(changed)
    assert "Before" in editor.hover(file, 5)
    assert "machine code identical" in editor.hover(file, 21)
    editor.command("setBaseline", file, to="now")
    editor.idle()
    assert "(" not in editor.labels(file)[5]
    editor.command("setBaseline", file, to="HEAD")
    editor.idle()
    assert editor.labels(file)[5].startswith(changed)


@pytest.mark.long
def test_each_offered_fix_gives_the_figures_in_its_title(start, put):
    header, unit, single = put("tile.cuh"), put("tile_instances.cu"), put("spill_or_array.cu")
    editor = start(header, single, settings={"autoTune": True})
    for file, compiled, line, name in ((header, unit, 10, "tile"), (single, single, 12, "capped")):
        offers = {title: action for title, action in editor.actions(file, line).items() if " regs, " in title}
        assert name == "tile" or any("no spills" in title for title in offers)
        assert any(title.startswith("Spill to shared memory") for title in offers)
        for title, action in offers.items():
            file.write_text(applied(editor.texts[file], action))
            kernels = [figures for symbol, figures in Plain(compiled).kernels.items() if name in symbol]
            worst = max(kernels, key=lambda each: (each["spill_stores"], each["registers"]))
            spills = f"spills {worst['spill_stores']} B" if worst["spill_stores"] else "no spills"
            assert f": {worst['registers']} regs, {spills}" in title


@pytest.mark.long
def test_no_offer_breaks_a_known_launch(start, put):
    file = put("spill_or_array.cu")
    file.write_text(file.read_text() + "void go(float* p) { capped<<<1, 1024>>>(p, p, 1); }\n")
    editor = start(file, settings={"autoTune": True})
    offers = [title for title in editor.actions(file, 4) if title.startswith("Use")]
    assert offers and all("__launch_bounds__(1024, " in title for title in offers)


@pytest.mark.long
def test_tune_waits_for_the_offers_and_applies_the_chosen_one(start, put):
    file = put("spill_or_array.cu")
    editor = start(answer=lambda question: question["actions"][0]["title"])
    editor.open(file)
    editor.until(lambda: editor.kernels(file))
    editor.command("tune", file, line=3)
    title = editor.sent("window/showMessageRequest")[0]["actions"][0]["title"]
    (request,) = editor.sent("workspace/applyEdit")
    assert title.removeprefix("Use ").partition(":")[0] in applied(editor.texts[file], request)


def test_quick_fixes_remove_their_findings_and_an_expectation_holds(start, put):
    file = put("hidden_costs.cu")
    editor = start(file)
    for line, title in ((2, "Add the f suffix"), (3, "Allow division on this line"), (1, "Expect no-spill")):
        action = next(action for name, action in editor.actions(file, line).items() if name.startswith(title))
        editor.edit(file, applied(editor.texts[file], action))
        editor.idle()
    assert editor.diagnostics(file) == []
    assert "* 0.1f + 1.0f;" in editor.texts[file]
    editor.edit(file, re.sub(r"regs<=(\d+)", lambda found: f"regs<={int(found[1]) - 1}", editor.texts[file]))
    editor.idle()
    assert editor.codes(file) == [(1, "expectation")]


@pytest.mark.long
def test_compare_has_plain_nvccs_figures(start, put):
    file = put("debug_or_release.cu")
    table = start(file, settings={"archs": ["sm_86"]}).command("compare", file, line=1)
    rows = re.findall(r"\| `(.*?)` +\| (\d+)", table.partition("Instructions")[0])
    shown = {title: int(registers) for title, registers in rows}
    assert (shown.pop("as it is, sm_86"), shown["-G"]) == (28, 20)
    assert {"--use_fast_math", ARCH, "-maxrregcount=24"} <= shown.keys()
    for title, registers in shown.items():
        plain = Plain(file, title) if title.startswith("sm_") else Plain(file, "sm_86", [title])
        assert registers == plain.registers("product")
