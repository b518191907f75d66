"""The kernel under edit comes first, marked as a preview, and the exact result follows."""

import pytest
from raw import Plain, shown_registers
from rigged import descendants, eventually, is_alive

pytestmark = pytest.mark.usefixtures("lean_headers", "empty_cache")

KERNEL = """\
template <int N> __global__ void __launch_bounds__(sizeof(int) * 64) k(float* __restrict__ p, int n) {
  float sums[N] = {};
#pragma unroll 1
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < N; ++i) sums[i] = sums[i] * p[j] + 2.0f;
  for (int i = 0; i < N; ++i) p[i] = sums[i];
}
"""
OTHERS = """\
__global__ void other(float* p, int n) {
  for (int j = 0; j < n; ++j) p[j * 3] *= p[j];
}
void run(float* p) { k<4><<<1, 256>>>(p, 1); k<48><<<1, 256>>>(p, 1); }
"""
HEAVIER = "sums[i] * p[j] + 2.0f", "sums[i] * p[j] + p[i + j + 1] * sums[(i + 5) % N]"


@pytest.fixture
def slow(rigged, monkeypatch):
    """Each unit counts as slow. While `slow.hold` exists, ptxas waits on all but a single kernel."""
    for name in ("A_PREVIEW", "LINES", "WARMING"):
        monkeypatch.setattr(f"cuda_lsp.backends.incremental.preview._WORTH_{name}", 0)
    rigged.hold = rigged.folder / "hold"
    wait = f"while [ -f {rigged.hold} ]; do sleep 0.1; done"
    rigged.fault("ptxas", f"[ $(grep -c .entry unit.ptx) = 1 ] || {wait}")
    return rigged


def previewed(editor, slow, file, old, new, line=1):
    slow.hold.touch()
    editor.replace(file, old, new)
    editor.save(file)
    return editor.until(lambda: (hint := editor.kernels(file)[line])["data"]["state"] == "preview" and hint)


def waiting(editor):
    return [each for each in descendants(editor, "cicc") if not each.children()]


def finish(editor, slow):
    slow.hold.unlink()
    editor.idle()


def test_a_preview_has_figures_and_lines(slow, start, put):
    file = put("a.cu", KERNEL + OTHERS)
    editor = start(file)
    before, others_loop = shown_registers(editor.kernels(file)[1]), editor.labels(file)[9]
    hint = previewed(editor, slow, file, *HEAVIER)
    now = Plain(file).kernels[hint["data"]["kernel"]]["registers"]
    assert hint["label"].startswith(f"~{now} regs ({now - before:+})")
    editor.until(lambda: "*Preview" in editor.hover(file, 4))
    labels = editor.labels(file)
    assert labels[4].startswith("~per pass: 48 FMUL (new)")
    assert labels[9] == f"~{others_loop}"
    assert editor.command("listing", file, line=0)["state"] == "preview"
    finish(editor, slow)
    assert editor.labels(file)[4] == labels[4].removeprefix("~")


@pytest.mark.long
def test_previews_that_disagree_are_compared_with_each_other(slow, start, put):
    """The unit specializes the size after the header, where a preview does not look."""
    sized = KERNEL.replace("int N>", "int M>").replace("int n) {", "int n) { constexpr int N = size<M>;")
    header = put("k.cuh", "template <int M> constexpr int size = M;\n" + sized)
    unit = put("a.cu", '#include "k.cuh"\ntemplate <> constexpr int size<48> = 90;\n' + OTHERS)
    alone = put("alone.cpp", '#include "k.cuh"\n' + OTHERS)
    editor = start(header)
    symbol = editor.kernels(header)[2]["data"]["kernel"]

    def registers(file):
        return Plain(file, flags=["-x", "cu"]).kernels[symbol]["registers"]

    before = registers(alone)
    for edit in (HEAVIER, ("% N]", "% N] + p[i * 9] * p[i * 7]")):
        hint = previewed(editor, slow, header, *edit, line=2)
        now = registers(alone)
        assert hint["label"].startswith(f"~{now} regs ({now - before:+})")
        finish(editor, slow)
        assert shown_registers(editor.kernels(header)[2]) == registers(unit) != now


@pytest.mark.parametrize("argument", ["48", "48, Later"])
@pytest.mark.long
def test_a_header_is_previewed_while_its_unit_is_open(slow, start, put, argument):
    """Its preview ends with the header, unless the instance needs a later type."""
    header = put("k.cuh", KERNEL.replace("<int N>", "<int N, class = void>"))
    unit = put("a.cu", '#include "k.cuh"\nstruct Later {};\n' + OTHERS.replace("48", argument))
    editor = start(header, unit)
    editor.actions(header, 1)
    editor.idle()
    hint = previewed(editor, slow, header, *HEAVIER)
    assert shown_registers(hint) == Plain(unit).kernels[hint["data"]["kernel"]]["registers"]
    finish(editor, slow)
    assert "held" in editor.routes[-1]


def test_a_kernel_that_is_no_template(figures_only, slow, start, put):
    file = put("a.cu", KERNEL + OTHERS)
    editor = start(file)
    slow.fault(
        "ptxas", f"! grep -q 'entry _Z1kILi4' unit.ptx || while [ -f {slow.hold} ]; do sleep 0.1; done"
    )
    editor.replace(file, "2.0f", "3.0f")
    hint = previewed(editor, slow, file, "*= p[j]", "/= p[j]", line=8)
    assert shown_registers(hint) == Plain(file).registers("other")
    finish(editor, slow)


def test_a_second_edit_finds_a_spare(figures_only, slow, spares, start, put):
    file = put("a.cu", KERNEL + OTHERS)
    editor = start(file)
    spares = eventually(lambda: len(found := waiting(editor)) == 4 and found)
    preprocessors = eventually(lambda: len(found := descendants(editor, "cc1plus")) == 2 and found)
    previewed(editor, slow, file, *HEAVIER)
    assert sum(map(is_alive, spares)) in (2, 3)
    assert sum(map(is_alive, preprocessors)) == 1
    previewed(editor, slow, file, "% N]", "% N] + 1")
    finish(editor, slow)
    assert not any(map(is_alive, spares))


def test_the_last_known_figures_show_at_once(figures_only, slow, start, put):
    file = put("a.cu", KERNEL + OTHERS)
    with start(file) as first:
        known = first.labels(file)[1]
    file.write_text("// changed since\n" + (KERNEL + OTHERS).replace(*HEAVIER))
    slow.hold.touch()
    editor = start()
    editor.open(file)
    hint = editor.until(lambda: editor.kernels(file))[2]
    assert (hint["label"], hint["data"]["state"]) == (f"~{known}", "stale")
    finish(editor, slow)
    assert "(" not in editor.labels(file)[2] != known
