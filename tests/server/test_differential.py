"""Random edits give what plain nvcc gives, and no audit finds a difference. `make soak` makes 1,000."""

import json
import os
import random
import re
from collections import Counter

import pytest
from random_edits import ARCHS, FLAGS, PARTS, TWICE, UNIT, RandomFile
from raw import Plain

SEEDS, EDITS = map(int, os.environ.get("CUDA_LSP_TEST_EDITS", "1x8").split("x"))


def public(symbol):
    """A private kernel's symbol holds the path that nvcc was given."""
    return "hidden" if "hidden" in symbol else symbol


def comparable(sass):
    """Without the names of branch targets and symbols, and without remarks."""
    return [re.sub(r"`\(.*\)|@\w+\(.*\)| +\(\*.*", "", text) for text in sass]


def shown(editor, file):
    """A new server has nothing stale to show, and plain nvcc compiles no inline function on its own."""
    labels = {
        line: text
        for line, text in editor.labels(file).items()
        if not re.match("~|compiled alone|no code", text)
    }
    return labels, [each for each in editor.diagnostics(file) if not each["message"].endswith("(stale)")]


class Project:
    def __init__(self, put, project, rng):
        self.folder = project
        templates = {"unit.cu": UNIT, "parts.cuh": PARTS, "twice.cuh": TWICE}
        self.files = {project / name: RandomFile(template, rng) for name, template in templates.items()}
        for path, file in self.files.items():
            for _ in range(rng.randrange(12)):
                file.edit()
            put(path.name, file.text.replace("undeclared", "1"))
        self.unit = project / "unit.cu"
        archs = rng.choice(ARCHS)
        self.flags, self.arch = [f"-DEXTRA={rng.randrange(9)}", *rng.choice(FLAGS)], f"sm_{archs[0]}"
        targets = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in archs]
        self.built = [*self.flags, *targets]
        entry = {
            "directory": str(self.folder),
            "file": "unit.cu",
            "arguments": ["nvcc", *self.built, "unit.cu"],
        }
        put("compile_commands.json", json.dumps([entry]))


def assert_equals_plain(editor, project, folder, with_sass):
    for file in project.files:
        (folder / file.name).write_text(editor.texts[file])
    flags = project.built if "-G" in project.flags else ["-lineinfo", *project.built]
    plain = Plain.of_build(folder / "unit.cu", project.arch, flags, disassemble=with_sass)
    messages = re.findall(r"(\w+\.cuh?)\((\d+)\): (?:error|warning)", plain.log)
    for file in project.files:
        shown = {
            each["range"]["start"]["line"] + 1
            for each in editor.diagnostics(file)
            if each["code"] == "compile"
            and not re.match(r"In |\S+ does not compile|Stack size|.*stale", each["message"])
        }
        assert shown == {int(line) for name, line in messages if name == file.name}
    kernels = [(file, each) for file in project.files for each in editor.command("kernels", file)]
    assert {each["state"] for _, each in kernels} <= {"stale" if plain.failed else "exact"}
    if plain.failed:
        return
    assert sum(each["instances"] for _, each in kernels) == len(plain.kernels)
    symbols = {public(symbol): symbol for symbol in plain.kernels}
    for file, kernel in kernels:
        symbol = symbols[public(kernel["mangled"])]
        figures = plain.kernels[symbol]
        assert (kernel["registers"], kernel["smem"]) == (figures["registers"], figures["smem"])
        assert "__global__" in editor.texts[file].split("\n")[kernel["line"]]
        if with_sass:
            text = editor.command("listing", file, kernel=kernel["key"])["text"]
            sass = comparable(re.findall(r"\*/ (.*?) ;", text))
            assert sass == comparable(plain.sass[symbol])[: len(sass)] != []


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.core), *range(1, SEEDS)])
@pytest.mark.live
@pytest.mark.batches
@pytest.mark.long
def test_random_edits(empty_cache, unlinked, start, put, project, tmp_path, request, seed):
    if seed % 10 != 9:
        request.getfixturevalue("lean_headers")
    rng = random.Random(seed)
    made = Project(put, project, rng)
    (folder := tmp_path / "copy").mkdir()

    editor, file = start(*made.files, settings={"archs": [made.arch], "keepDebug": True}), made.unit
    for number in range(EDITS):
        if rng.random() < 0.25 and "undeclared" not in editor.texts[file]:
            file = rng.choice([made.unit, *made.files])
        made.files[file].edit()
        editor.edit(file, made.files[file].text)
        if rng.random() < 0.7:
            editor.save(file)
        editor.idle()
        assert_equals_plain(editor, made, folder, with_sass=number % 8 == 7)
    assert [line for line in editor.compile_log if "Plain nvcc gave" in line or "takes over" in line] == []
    audits = sum("(audit)" in line for line in editor.compile_log)
    print(f"seed {seed}, {made.built}: {audits} audits, {dict(Counter(editor.routes))}")
    assert audits and (seed > 1 or any("held" in route for route in editor.routes))

    # Lines too: all that is shown equals what a server without shortcuts shows.
    for file in made.files:
        editor.edit(file, editor.texts[file].replace("undeclared", "1"))
        editor.save(file)
    editor.idle()
    settings = {"archs": [made.arch], "keepDebug": True, "staged": False, "cacheSizeMb": 0}
    fresh = start(*made.files, settings=settings)
    for file in made.files:
        editor.command("setBaseline", file, to="now")
        editor.idle()
        assert shown(editor, file) == shown(fresh, file)
