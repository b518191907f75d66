"""A file as people really save it gives the clean file's results."""

import json
import os

import pytest
from raw import ARCH, FIXTURES, SIZED, Plain, figures_of

pytestmark = pytest.mark.usefixtures("lean_headers")

CLEAN = "// first\n" + (FIXTURES / "hidden_costs.cu").read_text()
SAVED = {
    "crlf.cu": CLEAN.replace("\n", "\r\n").encode(),
    "mark.cu": b"\xef\xbb\xbf" + CLEAN.encode(),
    "latin.cu": CLEAN.replace("first", "caf\xe9").encode("latin-1"),
    "feeds.cu": CLEAN.replace("// first", "\f// \u2028 \x85 \f").encode(),
    "unended.cu": CLEAN.rstrip().encode(),
    "line.cu": CLEAN.replace("// first", '#line 400 "grammar.y"').encode(),
    "a b/$HOME [1] (é)/ñ$x ü.cu": CLEAN.encode(),
}


def shown(editor, file):
    ranges = [(each["code"], each["range"], each["message"]) for each in editor.diagnostics(file)]
    return editor.labels(file), ranges


@pytest.mark.parametrize("staged", [True, False])
@pytest.mark.long
def test_in_the_editor_before_and_after_an_edit(start, put, project, staged):
    clean = put("clean.cu", CLEAN)
    editor = start(settings={"staged": staged})
    (project / "linked").symlink_to(put("real/a.cu", CLEAN).parent)
    expected = None
    for file in [
        clean,
        # The editor's text is made plain before the routes part, so only these differ under plain nvcc.
        *(put(name, data) for name, data in SAVED.items() if staged or name == "line.cu" or "$" in name),
        project / "linked/a.cu",
        "untitled:Untitled-1",
    ]:
        editor.open(file, CLEAN if isinstance(file, str) else None)
        editor.idle()
        opened = shown(editor, file)
        start_of_line = {"line": 4, "character": 2}
        editor.change(
            file, {"range": {"start": start_of_line, "end": start_of_line}, "text": "values[9] *= 0.7;\r\n  "}
        )
        editor.idle()
        expected = expected or (opened, shown(editor, file))
        assert (opened, shown(editor, file)) == expected, file
        editor.close(file)
    assert [code for code, _, _ in expected[1][1]] == ["fp64", "division", "fp64"]


def test_on_the_command_line(report, put):
    def without_paths(file):
        found = report(file)
        return str(found).replace(repr(str(file)), "")

    expected = without_paths(put("clean.cu", CLEAN))
    for name, data in SAVED.items():
        assert without_paths(put(name, data)) == expected, name


@pytest.mark.parametrize(("encoding", "codec", "size"), [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)])
def test_columns_after_an_emoji(start, put, encoding, codec, size):
    lead = "  /* 😀é */ *p = *p * "
    file = put("a.cu", f"__global__ void k(float* p) {{\n{lead}0.1f;\n}}\n")
    editor = start(
        file, settings={"lineHints": "all"}, capabilities={"general": {"positionEncodings": [encoding]}}
    )
    column = len(lead.encode(codec)) // size
    suffix = {"start": {"line": 1, "character": column + 3}, "end": {"line": 1, "character": column + 4}}
    editor.change(file, {"range": suffix, "text": ""})
    editor.idle()
    assert [each["range"] for each in editor.diagnostics(file)] == [
        {"start": {"line": 1, "character": column}, "end": suffix["start"]}
    ]
    assert editor.hints(file)[2]["position"]["character"] == column + 4


def test_an_empty_file(figures_only, start, put):
    file = put("empty.cu", "")
    editor = start(file)
    assert (editor.hints(file), editor.diagnostics(file), editor.messages) == ({}, [], [])
    assert editor.sent("cudaLsp/status")[-1]["state"] == "current"


RENUMBERED = """\
#define HERE __LINE__
#if 0
#line 7
#endif
#line 100 "grammar.y" /* from
  a generator */
// cuda-lsp: expect smem<=1
__global__ void k(int* p) { __shared__ int s[HERE]; s[*p] = 1; __syncthreads(); *p = s[1]; }
"""


@pytest.mark.parametrize("staged", ["true", "false"])
def test_line_directives_in_a_header_that_is_not_open(figures_only, cli, put, staged):
    header, unit = put("k.cuh", RENUMBERED), put("a.cu", '#include "k.cuh"\n')
    done = cli("check", unit, "--json", "--arch", ARCH, "--set", f"staged={staged}", status=1)
    (broken,) = json.loads(done.stdout)["broken"]
    assert (broken["file"], broken["line"]) == (str(header), 7)
    assert f"uses {Plain(unit).kernels['_Z1kPi']['smem']} B" in broken["message"]


def test_line_directives_keep_their_effect_through_edits(figures_only, start, put):
    file = put("a.cu", RENUMBERED)
    editor = start(file)
    editor.replace(file, "// cuda-lsp", "\n// cuda-lsp")
    editor.save(file)
    editor.idle()
    (kernel,) = editor.command("kernels", file)
    assert (kernel["line"], kernel["smem"]) == (8, Plain(file).kernels["_Z1kPi"]["smem"])
    editor.edit(file, editor.texts[file] + "#error here\n")
    editor.idle()
    assert (10, "compile") in editor.codes(file)


def test_an_error_after_a_form_feed_marks_its_token(figures_only, start, put):
    file = put("a.cu", '__global__ void k(int* p) { *p = "\f\u2028"[0] + oops; }\n')
    (found,) = start(file).diagnostics(file)
    assert found["range"]["start"]["character"] == file.read_text().index("oops")


def test_a_folder_whose_name_is_not_utf_8(figures_only, report, put):
    assert figures_of(report(put(os.fsdecode(b"caf\xe9/a.cu"), CLEAN))) == Plain(put("a.cu", CLEAN)).kernels


def test_a_linked_unit_includes_what_lies_beside_the_link(figures_only, start, put, project, report):
    put("size.h", "#define SIZE 64\n")
    put("common/size.h", "#define SIZE 8\n")
    (link := project / "a.cu").symlink_to(put("common/a.cu", f'#include "size.h"\n{SIZED}'))
    editor = start(link)
    editor.replace(link, "= 1", "= 2")
    editor.idle()
    assert editor.command("kernels", link)[0]["smem"] == Plain(link).kernels["_Z1kPi"]["smem"] == 256
    put("compile_commands.json", json.dumps([{"file": "a.cu", "command": "nvcc -c a.cu"}]))
    assert report(project)["kernels"][0]["smem"] == 256


def test_a_pipe_is_refused_and_not_waited_for(cli, project):
    os.mkfifo(project / "a.cu")
    assert "a.cu is not a file" in cli("report", "a.cu", status=2).stderr
