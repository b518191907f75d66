import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.syntax.distinguish import distinguish
from cuda_lsp.syntax.names import Name, parse_name, short_name

NAMES = {
    "_ZN2ns4tileIfLi96EEEvPKT_i": Name("ns::tile", "tile", ("float", "96"), "float const*, int"),
    "f": Name("f", "f"),
    "_Znot_mangled": Name("_Znot_mangled", "_Znot_mangled"),
    "_Z5pathsi$8": Name("paths", "paths", (), "int"),
    "$_Z5countPi$_Z5pathsi": Name("paths", "paths", (), "int"),
    "$__internal_0_$__cuda_sm20_div_s64": Name("__cuda_sm20_div_s64", "__cuda_sm20_div_s64"),
    "__nv_static_24__5528002c_4_n_cu__Z2goPf__Z2stPf": Name("st", "st", (), "float*"),
    "_ZN33_INTERNAL_5528002c_4_n_cu__Z2goPf1hEf": Name("h", "h", (), "float"),
    "_ZNK35_GLOBAL__N__5528002c_4_n_cu__Z2goPf1SclEf": Name("S::operator()", "operator()", (), "float"),
    "_Z3lamIZ2goPfEUlfE_EvT_": Name(
        "lam", "lam", ("go(float*)::'lambda'(float)",), "go(float*)::'lambda'(float)"
    ),
    "_ZZ2goPfENKUlfE_clEf": Name("go(float*)::'lambda'(float)::operator()", "operator()", (), "float"),
    "_ZlsIiEv1AT_": Name("operator<<", "operator<<", ("int",), "A, int"),
    "_ZNK1AcvfEv": Name("A::operator float", "operator float"),
    "void a::B<int>::k<c<d<1, 2> >, (bool)1>(void (*)(int))": Name(
        "a::B<int>::k", "k", ("c<d<1, 2> >", "(bool)1"), "void (*)(int)"
    ),
    "std::enable_if<(3 > 2) && 1 < 2, void>::type k<3>()": Name("k", "k", ("3",)),
    "void cub::CUB_200800_SM_900::k<int>()": Name("cub::k", "k", ("int",)),
}


@pytest.mark.parametrize("symbol", NAMES)
def test_parse(symbol):
    assert parse_name(symbol) == NAMES[symbol]


def test_instance_is_the_same_in_every_kind_of_compile(raw_nvcc, tmp_path):
    source = """
        namespace { struct Op {}; }
        template <class T> __global__ void apply(float* p) { *p = 1; }
        static __global__ void local(float* p) { *p = 2; }
        void launch(float* p) { apply<Op><<<1, 1>>>(p); local<<<1, 1>>>(p); }
    """
    for file, flag in (("a.cu", "-rdc=false"), ("other.cu", "-rdc=true")):
        (tmp_path / file).write_text(source)
        functions = parse_log(raw_nvcc(tmp_path / file, "sm_90", flag)[0]).functions
        assert {parse_name(f.symbol).instance for f in functions} == {
            "apply<(anonymous namespace)::Op>",
            "local",
        }


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (60, "ns::mul<12, true, 128, Tile<Shape<64, 32>, half>>"),
        (45, "mul<12, true, 128, Tile<Shape<64, 32>, half>>"),
        (40, "mul<12, true, 128, Tile<Shape<…>, half>>"),
        (30, "mul<12, true, 128, Tile<…>>"),
        (12, "mul<12, tr…>"),
        (3, "mu…"),
    ],
)
def test_short_name(limit, expected):
    name = parse_name("void ns::mul<(ggml_type)12, (bool)1, 128u, a::Tile<a::b::Shape<64, 32>, half>>()")
    assert short_name(name, limit) == expected


def gemm(tile, stages):
    return f"kernel<lib::Gemm<lib::Mainloop<lib::Shape<lib::Int<{tile}>, lib::Int<64>>, {stages}>, Store>>()"


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        ([], []),
        (["k<1>()", "k<1>()"], ["", ""]),
        (["k<float, 8, 1>()", "k<half, 8, 2>()", "k<float, 8, 1>()"], ["float, 1", "half, 2", "float, 1"]),
        (["k(float*)", "k(int*)"], ["(float*)", "(int*)"]),
        (["k<a::Op>()", "k<b::Op>()"], ["a::Op", "b::Op"]),
        ([gemm(128, 3), gemm(256, 3), gemm(256, 4)], ["Int<128>, 3", "Int<256>, 3", "Int<256>, 4"]),
    ],
)
def test_distinguish(symbols, expected):
    assert distinguish([parse_name(symbol) for symbol in symbols]) == expected


TOKENS = [
    *"<>(),$ 'a1",
    "::",
    "operator",
    "_Z",
    "__nv_static_3_",
    "lib::LongTemplateName<",
    "\0",
    "\udc80",
    "?",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.lists(st.sampled_from(TOKENS)).map("".join), max_size=5), st.integers(0, 70))
def test_any_symbols_get_labels_within_the_limit(symbols, limit):
    names = [parse_name(symbol) for symbol in symbols]
    labels = distinguish(names, limit)
    assert all(len(text) <= limit for text in [*labels, *(short_name(name, limit) for name in names)])
    assert limit < 5 or len(set(labels)) == len(set(names))


def test_very_deep_names():
    names = [parse_name(f"k<{'a<' * 2000}{n}{'>' * 2001}()") for n in (1, 2)]
    assert len(set(distinguish(names))) == 2
