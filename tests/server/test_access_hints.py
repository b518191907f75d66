"""Sectors and conflicts in the editor: hints, hovers and the padding that cures a conflict."""

import pytest
from editor import applied
from raw import Plain

pytestmark = pytest.mark.usefixtures("lean_headers")

PRODUCT = """// cuda-lsp: block 32,8
__global__ void product(const float* a, const float* b, float* c, int n) {
  int row = threadIdx.y, column = threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; ++k)
    sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}
"""
TILE = """// cuda-lsp: block 32,8
__global__ void k(const float* in, float* out) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
"""


def paddings(editor, file):
    editor.actions(file, 6)
    editor.idle()
    return {title: action for title, action in editor.actions(file, 6).items() if "pad" in title.lower()}


def test_swapping_the_indexes_shows(start, put):
    file = put("a.cu", PRODUCT)
    editor = start(file)
    assert not any("sector" in label for label in editor.labels(file).values())
    editor.replace(file, "row = threadIdx.y, column = threadIdx.x", "row = threadIdx.x, column = threadIdx.y")
    editor.idle()
    assert editor.labels(file)[7] == "32 sectors (was 4), 4 needed"
    assert (6, "uncoalesced") in editor.codes(file)
    hover = editor.hover(file, 6)
    assert "of `a`" in hover
    assert "Lanes are n floats apart" in hover
    assert "sector 2  ■·······  lane 1" in hover
    assert "the block is 32×8" in hover


@pytest.mark.long
def test_padding_is_compiled_and_cures(start, put):
    file = put("a.cu", TILE)
    editor = start(file)
    assert editor.labels(file)[6] == "32-way conflict"
    [(title, action)] = paddings(editor, file).items()
    before, after = Plain(file), Plain(put("padded.cu", applied(TILE, action)))
    grown = after.kernels["_Z1kPKfPf"]["smem"] - before.kernels["_Z1kPKfPf"]["smem"]
    assert title == f"Pad tile to [32][33]: no conflict, +{grown} B smem"
    editor.edit(file, applied(TILE, action))
    editor.idle()
    assert (editor.labels(file)[6], editor.codes(file)) == ("conflict gone", [])


@pytest.mark.parametrize(
    "use",
    [
        "(&tile[0][0])[threadIdx.y * 32 + threadIdx.x]",
        "((float*)tile)[threadIdx.y * 32 + threadIdx.x]",
        "tile[0][threadIdx.y * 32 + threadIdx.x]",
        "(tile[threadIdx.y] + 0)[threadIdx.x]",
    ],
)
def test_a_swizzle_is_named_where_padding_could_change_the_program(start, put, use):
    file = put("a.cu", TILE.replace("tile[threadIdx.y][threadIdx.x]", use))
    editor = start(file)
    assert paddings(editor, file) == {}
    assert "`offset ^ (offset >> 5 & 0x7c)`" in editor.hover(file, 6)


@pytest.mark.long
def test_the_address_tells_two_arrays_on_a_line_apart(start, put):
    text = TILE.replace("tile[32][32];", "tile[32][32], other[32][32];").replace(
        "  __syncthreads();", "  other[threadIdx.y][threadIdx.x] = 2; __syncthreads();"
    )
    file = put("a.cu", text.replace("= tile[", "= other[threadIdx.y][threadIdx.x ^ 1] * tile["))
    editor = start(file)
    assert [title.partition(":")[0] for title in paddings(editor, file)] == ["Pad tile to [32][33]"]
