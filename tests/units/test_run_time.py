"""Where a line number may change without a compile."""

import pytest

from cuda_lsp.syntax.preprocessed import OwnCode
from cuda_lsp.syntax.run_time import are_run_time_arguments


def is_run_time(text):
    code = OwnCode(b'\n# 1 "a.cu"\n' + text.encode() + b"\n", str, lambda _: True)
    return are_run_time_arguments(code, [text.index("77")])


@pytest.mark.parametrize(
    "body",
    [
        'check((copy(a, b[0], sizeof(int))), "text", "file", 77);',
        'int x = 1; do { int e = (f()); if (e != 0) { ns::fail("file", 77, name(e)); } } while (0);',
        'for (int i = 0; i < 3; ++i) if (i) g(); else return fail("file", 77);',
        '(static_cast <bool> (a == b) ? void (0) : __assert_fail ("a == b", "file", 77, __func__));',
        'switch (n) { case 1: { abort("file", 77); } }',
    ],
)
def test_an_argument_of_a_plain_call(body):
    assert is_run_time(f"void host() {{ {body} }}")
    assert not is_run_time(f"constexpr void host() {{ {body} }}")
    assert not is_run_time(f"__attribute__((device)) void f() {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        "k<77><<<1, 1>>>();",
        "k<1, f(77)>();",
        "k<<<1, f(77)>>>();",
        "const int n = f(77);",
        "Constant n(f(77));",
        "Constant (n)(f(77));",
        "static_assert(f(77));",
        "if constexpr (f(77)) g();",
        "int a[f(77)];",
        "switch (n) { case f(77): g(); }",
        "auto get = [] { return f(77); };",
        "[] { return f(77); }();",
        "struct S { static constexpr int get() { return f(77); } };",
        "enum { n = f(77) };",
        "decltype(f(77)) x;",
        "return 77;",
    ],
)
def test_whatever_might_be_constant(body):
    assert not is_run_time(f"void host() {{ {body} }}")
