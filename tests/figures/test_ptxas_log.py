import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_lsp.binaries.ptxas_log import parse_log
from cuda_lsp.model.figures import FunctionFigures, ModuleFigures, PtxasMessage, Resources

LONG = "_ZN4tile6kernelINS_6ConfigILi128ELi64ELi32EEENS_8EpilogueIfLb1EEENS_9SchedulerILi4EEEEEvPKfPfi"
LOG = f"""\
ptxas info    : 4 bytes gmem, 16 bytes cmem[4]
ptxas info    : Compiling entry function '{LONG}' for 'sm_86'
ptxas info    : Function properties for {LONG}
    120 bytes stack frame, 128 bytes spill stores, 136 bytes spill loads
ptxas info    : Used 64 registers, used 1 barriers, 160 bytes cumulative stack size, 4096 bytes smem, \
372 bytes cmem[0], 8 bytes cmem[2]
ptxas info    : Compile time = 14.906 ms
ptxas info    : Function properties for {LONG}_helper
    40 bytes stack frame, 36 bytes spill stores, 32 bytes spill loads
"""
HELPER = FunctionFigures(f"{LONG}_helper", "sm_86", False, Resources(None, 40, 36, 32))
KERNEL = FunctionFigures(
    LONG, "sm_86", True, Resources(64, 120, 128, 136, 4096, 1, 160, ((0, 372), (2, 8))), (HELPER,)
)


def each_line(template):
    return "".join(template.format(line) for line in LOG.splitlines())


def test_every_field():
    log = parse_log(LOG)
    assert (log.functions, log.messages, log.module) == ((KERNEL,), (), ModuleFigures(4, ((4, 16),)))


PASTED = {
    "visual studio": each_line("1>  {}\r\n"),
    "msbuild": each_line("  12>{}\r\n").replace("ptxas info    :", "CUDACOMPILE : ptxas : info :"),
    "github": each_line("2024-05-01T12:00:01.1234567Z {}\n"),
    "docker": each_line("#14 31.07 {}\n"),
    "unknown prefix": each_line("worker-3 | {}\n"),
    "form feeds and emoji": each_line("\f😀 {}\n"),
    "no final newline": LOG.rstrip(),
    "colour": each_line("\x1b[1;32m{}\x1b[0m\n"),
    "quoted": each_line("> {}\n\n"),
    "one line": " ".join(LOG.split()),
    "web page": re.sub("'(.*?)'", "\u2018\\1\u2019", LOG).replace(" ", "\xa0"),
    "noise": each_line("{}\n[ 50%] Building CUDA object a.o, 3 left\n"),
}


@pytest.mark.parametrize("form", PASTED)
def test_pasted_forms_give_the_clean_result(form):
    assert parse_log(PASTED[form]) == parse_log(LOG)


def test_wrapping_at_any_width():
    for width in range(48, 150):
        cut = (line[at : at + width] for line in LOG.splitlines() for at in range(0, len(line), width))
        at_words = (textwrap.fill(line, width, break_long_words=False) for line in LOG.splitlines())
        assert parse_log("\n".join(cut)) == parse_log(LOG), width
        assert parse_log("\n".join(at_words)) == parse_log(LOG), width


def test_wrapped_demangled_name():
    name = "void k<float, 128>(float*, int)"
    text = LOG.replace(f"{LONG}_helper", "f(int)").replace(LONG, name.replace(", ", ",\n"))
    (kernel,) = parse_log(text).functions
    assert (kernel.symbol, kernel.resources) == (name, KERNEL.resources)
    assert [callee.symbol for callee in kernel.callees] == ["f(int)"]


def test_interleaved_jobs_are_kept_apart():
    other = LOG.replace("sm_86", "sm_80").replace("Used 64", "Used 32")
    text = "".join(f"1>{a}\n2>{b}\n" for a, b in zip(LOG.splitlines(), other.splitlines(), strict=True))
    assert parse_log(text).functions == parse_log(LOG + other).functions
    assert [(f.arch, f.resources.registers) for f in parse_log(text).functions] == [
        ("sm_86", 64),
        ("sm_80", 32),
    ]


def test_old_toolkits():
    first, second = parse_log(
        "ptxas info    : Compiling entry function '_Z1kPf'\n"
        "ptxas info    : Used 5 registers, 8+0 bytes lmem, 12+16 bytes smem, 4 bytes cmem[1]\n"
        "ptxas info    : Compiling entry function 'search(tree, int*)' for 'sm_20'\n"
        "ptxas info    : Used 46 registers, 176 bytes cmem[0], 2 textures, 3 novelties\n"
    ).functions
    assert first.resources == Resources(5, smem=28, constant_banks=((1, 4),), other=("8+0 bytes lmem",))
    assert (first.arch, second.arch, second.symbol) == (None, "sm_20", "search(tree, int*)")
    assert second.resources.other == ("2 textures", "3 novelties")


def test_excerpts():
    (kernel,) = parse_log("\n".join(LOG.splitlines()[2:5])).functions
    assert kernel == FunctionFigures(LONG, None, True, KERNEL.resources)
    lone = parse_log("ptxas info : Used 19 registers\n...\nptxas info : Used 6 registers").functions
    assert [(f.symbol, f.resources.registers) for f in lone] == [("", 19), ("", 6)]


def test_negative_spill_bytes_stay():
    assert parse_log(LOG.replace("128 bytes", "-128 bytes")).functions[0].resources.spill_stores == -128


def test_relocatable_functions_stand_alone():
    kernel, helper = parse_log(LOG, relocatable=True).functions
    assert (kernel.callees, helper) == ((), HELPER)


def test_function_with_its_own_compile_time_is_no_callee():
    kernel, helper = parse_log(LOG + "ptxas info    : Compile time = 1.0 ms\n").functions
    assert (kernel.callees, helper) == ((), HELPER)


def test_next_unit_does_not_add_callees():
    text = LOG + "ptxas info : 0 bytes gmem\nptxas info : Function properties for f\n 8 bytes stack frame\n"
    assert parse_log(text).functions == (KERNEL, FunctionFigures("f", None, False, Resources(stack=8)))


def test_wrapped_wgmma_message():
    text = f"wgmma.mma_async instructions are serialized in the function '{LONG}' in line 75"
    log = parse_log(textwrap.fill(f"ptxas info : {text}", 50) + "\nmake: done")
    assert log.messages == (PtxasMessage("information", text, LONG, 75),)


def test_windows_path_in_a_message():
    text = r"1>ptxas C:\My Files\a.ptx, line 76; : warning : Double is not supported"
    assert parse_log(text).messages == (PtxasMessage("warning", "Double is not supported", None, 76),)


@pytest.mark.parametrize(
    ("source", "arch"),
    [("spill_or_array.cu", "sm_86"), ("too_much_shared.cu", "sm_90"), ("advisory.cu", "sm_90a")],
)
def test_real_figures(raw_nvcc, source, arch):
    text, _ = raw_nvcc(source, arch)
    printed = re.findall(r"for (\w+)\n +(\d+) \D+(\d+) \D+(\d+) .*\n.*Used (\d+)", text)
    assert printed
    assert [
        (
            f.symbol,
            f.resources.stack,
            f.resources.spill_stores,
            f.resources.spill_loads,
            f.resources.registers,
        )
        for f in parse_log(text).functions
    ] == [(symbol, *map(int, figures)) for symbol, *figures in printed]


def test_real_callee(raw_nvcc):
    (kernel,) = parse_log(raw_nvcc("callee_spills.cu", "sm_90")[0]).functions
    (callee,) = kernel.callees
    assert (callee.symbol, kernel.resources.spill_stores) == ("_Z5pathsi", 0)
    assert callee.resources.spill_stores > 0


def test_real_messages(raw_nvcc):
    def messages(source, arch):
        log = parse_log(raw_nvcc(source, arch)[0])
        return {(message.severity, message.symbol, message.ptx_line is not None) for message in log.messages}

    assert messages("advisory.cu", "sm_90a") == {
        ("information", "_Z8pipelinePfyy", True),
        ("information", None, False),
    }
    assert messages("advisory.cu", "sm_86") == {("error", None, True), ("error", None, False)}
    assert messages("too_much_shared.cu", "sm_90") == {("error", "_Z9overflowsPf", False)}
    assert messages("spill_or_array.cu", "sm_86") == {("warning", "_Z6cappedPKfPfi", False)}


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from([*LOG.splitlines(keepends=True), *LOG.split(), " ", "9" * 5000]) | st.text(max_size=4)
    ),
    st.booleans(),
)
def test_any_text_parses(pieces, relocatable):
    for function in parse_log("".join(pieces), relocatable).functions:
        assert function.is_kernel or not function.callees


def test_a_log_cut_anywhere_gives_no_wrong_register_count():
    for end in range(len(LOG)):
        assert {f.resources.registers for f in parse_log(LOG[:end]).functions} <= {None, 64}
