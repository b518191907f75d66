"""Says in nvcc's words what a clang CUDA command asks for."""

import re
from collections.abc import Iterator, Sequence

from cuda_lsp.model.command import DropReason
from cuda_lsp.project.forwarded import parse_host, split_off_preprocessor
from cuda_lsp.project.nvcc_options import NVCC, Argument, Option, Role

_EQUIVALENTS = {
    "-fgpu-rdc": "-rdc=true",
    "-fcuda-rdc": "-rdc=true",
    "-fno-gpu-rdc": "-rdc=false",
    "-ffast-math": "--use_fast_math",
    "-fgpu-flush-denormals-to-zero": "-ftz=true",
    "-fcuda-flush-denormals-to-zero": "-ftz=true",
    "-ffp-contract=off": "-fmad=false",
    "-fgpu-default-stream=per-thread": "-default-stream=per-thread",
    "--cuda-noopt-device-debug": "-G",
}
_ARCH_OPTIONS = ("--cuda-gpu-arch", "--offload-arch")
_ROUTINE = ("-c", "-xcuda", "--cuda-path", "--no-cuda-version-check")
# nvcc's host compiler is likely gcc, which refuses the flags that only clang has.
_SHARED_WITH_GCC = re.compile(
    r"""-(?!stdlib)[^fm] | -m(arch|tune|cpu)=
    | -m(no-)?(avx|sse|ssse|amx|bmi|fma|f16c|popcnt|lzcnt|aes|pclmul|cx16|64)
    | -f(no-)?(PIC|pic|PIE|pie|openmp|exceptions|rtti|finite-math-only|math-errno|char8_t|(un)?signed-char
        |short-wchar|short-enums|permissive|coroutines|sized-deallocation|omit-frame-pointer|strict-aliasing
        |(function|data)-sections|stack-protector(-\w+)?)$""",
    re.X,
)
# clang allows both without being asked.
_IMPLIED = ("--expt-relaxed-constexpr", "--extended-lambda")


def translate(words: Sequence[str]) -> Iterator[Argument]:
    yield from NVCC.parse(_IMPLIED)
    host_words = []
    rest = iter(words)
    for word in rest:
        name, _, value = word.partition("=")
        if word in _EQUIVALENTS:
            yield from NVCC.parse([_EQUIVALENTS[word]])
        elif name in _ARCH_OPTIONS:
            yield from NVCC.parse([f"-gencode=arch={arch},code={arch}" for arch in value.split(",")])
        elif name == "-std":
            yield from NVCC.parse([word.replace("gnu++", "c++")])
        elif name == "-Xcuda-ptxas":
            yield from NVCC.parse(["-Xptxas", value or next(rest, "")])
        elif name == "-x" or name in _ROUTINE:
            text = f"-x {next(rest, '')}" if word == "-x" else word
            yield Argument(Option(name, False, DropReason.NOT_NEEDED), "", text)
        else:
            host_words.append(word)
    own, handed_on = split_off_preprocessor(host_words)
    yield from map(_as_nvcc_argument, parse_host([*own, *handed_on]))


def _as_nvcc_argument(argument: Argument) -> Argument:
    option, value, text = argument
    if not text.startswith("-"):
        return Argument(None, text, text)  # an input file
    if option and option.role is Role.KEEP and not _SHARED_WITH_GCC.match(text):
        return argument._replace(option=option._replace(role=DropReason.UNKNOWN))
    if option and option.role in (Role.KEEP, Role.PREFIX_MAP):
        return Argument(NVCC.options["-Xcompiler"], text, text)
    if option and option.role is Role.MACRO:  # nvcc's lists would cut it at a comma
        return argument._replace(value=value.replace("\\", "\\\\").replace(",", "\\,").replace('"', '\\"'))
    if option and option.role is Role.PATH:
        return argument._replace(value=f'"{value}"')
    return argument
