import pytest
from editor import ServerError
from raw import Plain, shown_registers

pytestmark = pytest.mark.usefixtures("lean_headers")

TEMPLATE_ERROR = """\
#include "inner.cuh"
template <class T> __device__ T outer(T x) { return inner(x); }
__global__ void k(int* p) {
  *p = outer(*p);
}
"""


def states(editor, file):
    return {hint["data"]["state"] for hint in editor.kernels(file).values()}


def assert_matches(editor, file, plain):
    assert states(editor, file) == {"exact"}
    shown = {hint["data"]["kernel"]: shown_registers(hint) for hint in editor.kernels(file).values()}
    assert shown == {symbol: figures["registers"] for symbol, figures in plain.kernels.items()}


@pytest.mark.core
def test_open_edit_error_and_close(start, put, project, tmp_path):
    file = put("spill_or_array.cu")
    editor = start(file, settings={"archs": ["sm_90"]})
    assert_matches(editor, file, Plain(file, "sm_90"))
    assert sorted(editor.kernels(file)) == [4, 20, 27]
    assert [line for line, code in editor.codes(file) if code == "spill"] == [8, 9, 12, 16]
    assert {each["source"] for each in editor.diagnostics(file)} == {"cuda-lsp"}
    assert [each["value"]["kind"] for each in editor.sent("$/progress")] == ["begin", "end"]

    editor.replace(file, "1024, 2", "256, 1")
    editor.idle()
    edited = tmp_path / "edited.cu"
    edited.write_text(editor.texts[file])
    assert_matches(editor, file, Plain(edited, "sm_90"))
    assert "spill" not in {code for _, code in editor.codes(file)}

    editor.edit(
        file, "\n\n" + editor.texts[file].replace("float table[128];", "float table[128]; /* 😀 */ oops();")
    )
    editor.idle()
    assert states(editor, file) == {"stale"}
    assert sorted(editor.kernels(file)) == [6, 22, 29]
    assert all(label.startswith("~") for label in editor.labels(file).values())
    assert "Stale" in editor.hover(file, 6)
    error = next(each for each in editor.diagnostics(file) if each["code"] == "compile")
    column = len("  float table[128]; /* 😀 */ ".encode("utf-16-le")) // 2
    assert error["range"] == {
        "start": {"line": 22, "character": column},
        "end": {"line": 22, "character": column + 4},
    }
    assert all(each["message"].endswith("(stale)") for each in editor.diagnostics(file) if each is not error)
    assert editor.sent("cudaLsp/status")[-1]["state"] == "failed"

    editor.close(file)
    editor.idle()
    assert editor.diagnostics(file) == []
    assert editor.shut_down() == 0
    assert list(project.iterdir()) == [file]


@pytest.mark.core
def test_a_header_that_changes_on_disk_refreshes_the_results(figures_only, start, put):
    header, file = (
        put("include/width.h", "#define WIDTH 4\n"),
        put("a.cu", '#include "include/width.h"\n#include "later.h"\n'),
    )
    editor = start(file)
    assert "add -I" in editor.diagnostics(file)[0]["message"]
    body = "float a[WIDTH]; for (int i = 0; i < WIDTH; ++i) a[i] = p[i]; __syncthreads();"
    body += "for (int i = 0; i < WIDTH; ++i) p[i * 9] = a[i];"
    editor.edit(file, editor.texts[file] + f"__global__ void k(float* p) {{ {body} }}\n")
    editor.save(file)
    editor.idle()
    put("later.h", "")
    editor.until(lambda: states(editor, file) == {"exact"})
    before = Plain(file).registers("k")
    put("include/new.tmp", "#define WIDTH 60\n").replace(header)  # as an atomic save does
    after = Plain(file).registers("k")
    assert before != after
    editor.until(lambda: shown_registers(editor.kernels(file)[3]) == after)


def test_an_error_in_a_header_shows_with_its_backtrace(figures_only, start, put):
    header = put("inner.cuh", "template <class T> __device__ T inner(T x) {\n  return x.missing;\n}\n")
    file = put("a.cu", TEMPLATE_ERROR)
    editor = start(file, header)
    (error,) = editor.diagnostics(file)
    assert editor.codes(file) == editor.codes(header) == [(2, "compile")]
    related = [
        (each["location"]["uri"], each["location"]["range"]["start"]["line"] + 1)
        for each in error["relatedInformation"]
    ]
    assert related == [(header.as_uri(), 2), (file.as_uri(), 2), (file.as_uri(), 4)]
    editor.edit(header, "\nint broken(;\n")
    editor.idle()
    assert (1, "compile") in editor.codes(file)


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("  *p = 1;\n\n", 3),
        ("  /* open\n}\n", 3),
        ('  *p = "open;\n}\n', 3),
        ("#if 1\n}\n", 3),
        ("#error stop\n}\n", 3),
        ('  asm("no.such.op;");\n}\n', 3),
        ("  host();\n}\n", 3),
        ("  extern __device__ void absent();\n  absent();\n}\n", 4),
    ],
)
def test_half_typed_code_is_a_diagnostic_and_never_a_message(figures_only, start, put, typed, line):
    head = "void host();\n__global__ void k(int* p) {\n"
    file = put("a.cu", head + "}\n")
    editor = start(file)
    editor.edit(file, head + typed)
    editor.idle()
    assert ((line, "compile"), editor.messages) == (editor.codes(file)[0], [])
    assert states(editor, file) == {"stale"}


@pytest.mark.live
def test_hovers_explain_kernels_lines_and_local_memory(start, put):
    file = put("spill_or_array.cu")
    editor = start(file, settings={"archs": ["sm_86"]})
    figures = Plain(file, "sm_86").kernels["_Z6cappedPKfPfi"]
    hover = editor.hover(file, 4)
    for part in (
        f"{figures['registers']} registers",
        f"{figures['spill_loads']} B loaded",
        f"**stack** {figures['stack']} B",
        "cmem[0]",
        "definitions.md",
        "CUDA 1",
        "-arch=sm_86",
        "Peak",
        "limited by",
    ):
        assert part in hover
    assert "depends on the block size" in editor.hover(file, 20)
    assert "%" not in editor.labels(file)[20]
    assert "**Global loads:** 48 LDG" in editor.hover(file, 8)
    assert editor.hover(file, 8).count("\n") < 40
    assert "indexed at run time" in editor.hover(file, 21)
    assert "Slow path" in editor.hover(file, 28)
    assert "printf" in editor.hover(file, 29)
    assert editor.hover(file, 1) == ""
    assert editor.request("inlayHint/resolve", editor.hints(file)[4])["tooltip"]["value"] == hover


@pytest.mark.long
def test_every_device_function_has_a_hint(start, put):
    file = put("device_functions.cu")
    editor = start(file)
    labels = editor.labels(file)
    assert [labels[line].split(":")[0] for line in (2, 6, 8)] == ["called", "inlined", "compiled alone"]
    assert list(editor.kernels(file)) == [10]
    assert "#L12" in editor.hover(file, 6)
    assert "inlined from" in editor.hover(file, 12)


def test_loops_say_only_what_is_established(start, put):
    file = put(
        "loops.cu",
        """__global__ void k(float* p, const float* q, int n) {
#pragma unroll 1
  for (int i = 0; i < n; ++i) p[i] = q[i] * 3;
#pragma unroll 2
  for (int i = 0; i < n; ++i) p[i * n] = q[i] * 5;
  for (int i = 0; i < 3; ++i)
    p[i] += q[i];
#pragma unroll 1
  for (int i = 0; i < n; i += 4) { p[i] = 1; p[i + 1] = 2; p[i + 2] = 3; p[i + 3] = 4; }
#pragma unroll 8
  for (int i = threadIdx.x; i < n; i += 32) p[i] = q[i] + 1;
}
""",
    )
    labels = start(file, settings={"lineHints": "all"}).labels(file)
    loops = {
        line: part for line, label in labels.items() for part in label.split(" · ") if "unrolled" in part
    }
    assert loops == {5: "unrolled ×2", 6: "fully unrolled", 11: "unrolled ×8"}


@pytest.mark.live
@pytest.mark.long
def test_the_peak_is_found_at_255_registers(start, put):
    file = put("too_many_registers.cu")
    editor = start(file)
    assert editor.labels(file)[2].startswith("255 regs")
    assert sum("▲ peak" in label for label in editor.labels(file).values()) == 1
    assert 240 < max(each["live"] for each in editor.command("pressure", file)) <= 255


def test_settings_change_what_is_shown(start, put):
    file = put("spill_or_array.cu")
    editor = start(file)
    notable = len(editor.labels(file))

    def configure(**settings):
        editor.notify("workspace/didChangeConfiguration", {"settings": {"cudaLsp": settings}})
        editor.idle()

    configure(lineHints="all", hintWidth=43)
    assert len(editor.labels(file)) > notable
    assert len(editor.labels(file)[4]) <= 43
    assert any(" · stack " in lens["title"] for lens in editor.lenses(file))
    configure(lineHints="none", disabledDiagnostics=["spill"])
    assert list(editor.labels(file)) == [4, 20, 27]
    assert {code for _, code in editor.codes(file)} == {"local-memory"}
    configure(flags=["-maxrregcount=24"])
    assert_matches(editor, file, Plain(file, flags=["-maxrregcount=24"]))
    configure(archs="sm_90")
    assert "archs" in editor.messages[-1]


def test_a_listing_maps_both_ways_and_explains_its_opcodes(start, put):
    file = put("debug_or_release.cu")
    editor = start(file)
    found = editor.command("listing", file, line=1, kind="sass")
    lines = found["text"].split("\n")
    store = next(index for index, text in enumerate(lines) if "STG" in text)
    assert found["sourceLines"][store] == 4
    editor.edit(file, "\n" + editor.texts[file])
    assert editor.command("listing", file, line=2)["sourceLines"][store] == 5
    editor.idle()

    lens = next(lens for lens in editor.lenses(file) if lens["title"] == "SASS")
    editor.request("workspace/executeCommand", {"command": lens["command"], "arguments": lens["arguments"]})
    page = editor.sent("window/showDocument")[0]["uri"]
    editor.open(page, found["text"])
    assert "global memory" in editor.hover(page, store + 1, lines[store].index("STG") + 1)
    place = {"textDocument": {"uri": page}, "position": {"line": store, "character": 0}}
    assert editor.request("textDocument/definition", place)["range"]["start"]["line"] == 5
    with pytest.raises(ServerError, match="not open"):
        editor.command("listing", "file:///closed.cu")
