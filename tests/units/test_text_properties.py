"""Seeded properties of the parsers and of following lines through edits."""

from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from markdown_it import MarkdownIt

from cuda_lsp.ide import markdown
from cuda_lsp.isa import nvdisasm
from cuda_lsp.isa.ptx import Module, Slice
from cuda_lsp.lsp.convert import Positions
from cuda_lsp.model.binary import Place
from cuda_lsp.syntax.annotations import annotations
from cuda_lsp.syntax.compiler_output import parse_messages
from cuda_lsp.syntax.line_directives import tagged
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.outline import Outline
from cuda_lsp.syntax.preamble import preamble_bounds

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=50).map("".join)


CODE = soup(
    *"(){}[];<>=:,\"'\\\n ",
    *("/*", "*/", "//", 'R"x(', ')x"', "#if 0\n", "#else\n", "#endif\n", "#include <a>\n", "#line 9\n"),
    *("for (", "do ", "while (", "if (", "else ", "template <", "namespace n {", "struct S {", "operator"),
    *("__global__ void k", "__launch_bounds__(", "k<<<1, n>>>()", "const int n = 3;", "dim3 n("),
    *("// cuda-lsp: expect ", "void f() {"),
)


@seeded
@given(CODE)
def test_half_typed_code_has_an_outline_inside_its_text(text):
    outline = Outline(text)
    assert len(outline.masked) == len(text)
    assert len(outline.masked_lines) == len(outline.lines) == tagged(text, "/a.cu").count("\n") + 1
    assert all(
        1 <= each.first_line <= each.line <= each.last_line <= len(outline.lines)
        for each in outline.definitions
    )
    assert all(1 <= each.line <= len(outline.lines) for each in [*outline.loops, *annotations(outline)])
    assert text.startswith(preamble_bounds(text, None).text)


@seeded
@given(
    soup(
        "a.cu(3): error: x\n",
        "a.cu:3:1: warning: y\n",
        "a.cu:1:1: note: z\n",
        "   ^\n",
        " 3 | int x\n",
        "\n",
        " " * 10,
        "detected during x at line 4",
        " of b.h",
    )
)
def test_any_compiler_output_gives_no_more_messages_than_lines(text):
    assert len(parse_messages(text, str, Place("a.cu", 9))) <= len(text.splitlines())


@seeded
@given(
    soup(
        "\n.visible .entry k(",
        "\n.func f(",
        ")",
        "\n{",
        "\n}",
        ";\n",
        "\t.loc\t1 2 3\n",
        "\t.loc\t1 0 0\n",
        "call.uni f",
        '\n\t.file\t1 "a"',
    )
)
def test_any_ptx_splits_into_functions_from_its_text(text):
    module = Module(text, str)
    for function in module.functions.values():
        piece = Slice(module, function)
        assert function.text in module.cut([piece])
        assert all(index < len(piece.places) for block in piece.blocks() for index in block.chain)


@seeded
@given(
    soup(
        "\n\t.section\t.text.k,",
        "\nk:",
        "\n.L_x_1:",
        "\n  /*0010*/ ",
        "NOP ;",
        "BRA `(.L_x_1);",
        '\n\t//## File "a", line 3',
    ),
    st.integers(1, 9),
)
def test_a_listing_reads_the_same_in_chunks_of_any_size(text, size):
    whole = list(nvdisasm.sections([text + "\n"]))
    assert (
        list(nvdisasm.sections((text + "\n")[at : at + size] for at in range(0, len(text) + 1, size)))
        == whole
    )
    for function in (nvdisasm.parse_function(part) for _, part in whole):
        assert all(routine.span.stop <= len(function.instructions) for routine in function.routines)


@seeded
@given(st.lists(st.tuples(st.sampled_from("idc"), st.integers(0, 99)), max_size=8))
def test_untouched_lines_are_followed_and_order_is_kept(edits):
    old = [f"line {number}" for number in range(30)]
    new = list(old)
    for serial, (kind, at) in enumerate(edits):
        at %= len(new)
        new[at : at + (kind != "i")] = [] if kind == "d" else [f"new {serial}"]
    lines = LineMap(old, new)
    moved = [lines.forward(number) for number in range(1, 31)]
    assert all(moved[index] == new.index(text) + 1 for index, text in enumerate(old) if text in new)
    assert [line for line in moved if line] == sorted({line for line in moved if line})
    assert all(lines.backward(line) == index + 1 for index, line in enumerate(moved) if line)


@seeded
@given(*[st.lists(st.sampled_from(["", "}", "a", "b", " a", "c;", "d;"]), max_size=30)] * 2)
def test_any_two_texts_map_one_to_one_and_in_order(old, new):
    lines = LineMap(old, new)
    pairs = [(line, moved) for line in range(1, len(old) + 1) if (moved := lines.forward(line))]
    assert [moved for _, moved in pairs] == sorted({moved for _, moved in pairs if moved <= len(new)})
    assert all(lines.backward(moved) == line for line, moved in pairs)


def test_a_rename_through_a_long_file_keeps_every_line():
    old = [text for number in range(10_000) for text in (f"void f{number}() {{", f"  x = {number};", "}")]
    lines = LineMap(old, ["// new", *(text.replace("x =", "y =") for text in old), "// new"])
    assert [lines.forward(line) for line in range(1, len(old) + 1)] == list(range(2, len(old) + 2))


@seeded
@given(
    st.text("a\n\f\u2028é😀", max_size=20),
    st.data(),
    st.sampled_from([("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)]),
)
def test_incremental_changes_equal_slicing(text, data, encoding):
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))

    def position(offset):
        *above, line = text[:offset].split("\n")
        return types.Position(len(above), len(line.encode(encoding[1])) // encoding[2])

    change = types.TextDocumentContentChangePartial(types.Range(position(start), position(end)), "x")
    assert Positions(encoding[0]).apply(text, [change]) == text[:start] + "x" + text[end:]


@seeded
@given(soup(*"`*_[]()<>|\\&#!~ ", "http://a", "__x__", "&amp;"))
def test_text_never_becomes_markup(text):
    for written in (markdown.plain(text), markdown.code(text)):
        (line,) = MarkdownIt().parseInline(f"a {written} b")
        assert {token.type for token in line.children} <= {"text", "code_inline"}


def test_backquotes_in_a_path_are_no_command():
    written = markdown.prose("Run `make`, in /a/`b`/c.")
    assert MarkdownIt().renderInline(written) == "Run <code>make</code>, in /a/`b`/c."
