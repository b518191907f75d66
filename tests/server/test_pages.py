"""Listings, details and comparisons are live views of one kernel."""

import pytest
from editor import applied
from raw import ARCH, Plain

pytestmark = pytest.mark.usefixtures("lean_headers")

VIEWS = {"experimental": {"cudaLspViews": True}}
TWO = """__global__ void first(float* p) { p[0] = 1; }

__global__ void second(float* p) { p[1] = p[2] * p[3]; }
"""


def test_a_listing_follows_a_rename_and_never_turns_to_another_kernel(start, put):
    editor = start(file := put("k.cu", TWO))
    key = editor.command("listing", file, kind="sass", line=2)["kernel"]
    assert editor.command("listing", file, kind="sass", line=1, strict=True) is None

    editor.replace(file, "second", "renamed")
    editor.idle()
    listing = editor.command("listing", file, kind="sass", kernel=key)
    assert (listing["name"], listing["state"]) == ("renamed", "exact")
    assert "FMUL" in listing["text"]

    editor.replace(file, "__global__ void renamed", "// __global__ void renamed")
    editor.idle()
    assert editor.command("listing", file, kind="sass", kernel=listing["kernel"]) is None
    assert "gone" in editor.command("page", file, kernel=listing["kernel"], page="details")["text"]


@pytest.mark.long
def test_a_comparison_is_marked_until_it_is_compiled_again(start, put):
    editor = start(file := put("k.cu", TWO), capabilities=VIEWS)
    before = editor.command("compare", file, line=2)
    [shown] = editor.sent("cudaLsp/show")

    def page():
        return editor.command("page", file, kernel=shown["kernel"], page="comparison")

    assert (page()["state"], page()["text"]) == ("exact", before)
    editor.replace(file, "p[2] * p[3]", "p[2] * p[3] + p[4] * p[5] + p[6] * p[7] + p[8] * p[9]")
    assert page()["state"] == "stale"
    assert page()["text"].startswith("**Old")
    editor.until(lambda: page()["state"] == "exact")
    file.write_text(editor.texts[file])
    registers = f"| {Plain(file).registers('second')} "
    assert registers in page()["text"]
    assert registers not in before


def test_a_broken_expectation_is_mended_on_its_line(start, put):
    file = put("k.cu", "// cuda-lsp: expect no-spill, regs<=2\n" + TWO)
    editor = start(file)
    [action] = [each for title, each in editor.actions(file, 1).items() if "regs<=" in title]
    wanted = f"// cuda-lsp: expect no-spill, regs<={Plain(file).registers('first')}\n"
    assert applied(file.read_text(), action) == wanted + TWO


def test_only_the_toolkits_architectures_are_offered(figures_only, start, put):
    editor = start(file := put("k.cu", TWO), capabilities=VIEWS)
    editor.command("selectArch", file, arch="sm_75")
    editor.idle()
    editor.command("selectArch", file)
    items = {each["label"]: each for each in editor.sent("cudaLsp/show")[-1]["items"]}
    assert "sm_101" not in items
    assert (items["sm_75"]["selected"], items["sm_75"]["detail"]) == (True, "")
    assert items[ARCH]["detail"]
