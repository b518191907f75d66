"""The flag that a compile error asks for."""

import re

from cuda_lsp.model.binary import Binary, Message
from cuda_lsp.model.command import Cure
from cuda_lsp.model.figures import Severity

_NAMED_FLAG = re.compile(r"--(expt-relaxed-constexpr|(?:expt-)?extended-lambda)")
_NAMED_STANDARD = re.compile(r"[cC]\+\+ ?(?:20)?(17|20|23)\b")
# The front end says only that it does not know these.
_NEEDS_20 = re.compile(
    r'identifier "(concept|consteval|constinit|requires|char8_t)" is undefined|"auto" is not allowed here'
    r'|namespace "std" has no member "(span|bit_cast|same_as|integral|floating_point|remove_cvref_t)"'
)
_NEEDS_TARGET = re.compile(r"requires \.target sm_(\d+) or higher")
_SPECIFIC = frozendict({"wgmma": "sm_90a", "setmaxnreg": "sm_90a", "tcgen05": "sm_100a"})
_WITHOUT_HALF_OPERATORS = tuple(
    f"-D__CUDA_NO_{name}__"
    for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
)


def flags_for_pytorch(setup_text: str) -> tuple[str, ...]:
    """What its builder adds to every extension, less what the project's `setup.py` takes back."""
    kept = (each for each in _WITHOUT_HALF_OPERATORS if each.replace("-D", "-U") not in setup_text)
    return (*kept, "--expt-relaxed-constexpr")


def named_cure(message: Message, binary: Binary) -> Cure | None:
    text, flags = message.text, binary.command.flags
    # Without relaxed constexpr a call can be a mere warning, and is then left out of the code.
    if (found := _NAMED_FLAG.search(text)) and (flag := found[0].replace("expt-ext", "ext")) not in flags:
        return Cure((flag,))
    if message.severity is not Severity.ERROR:
        return None
    wanted = int(found[1]) if (found := _NAMED_STANDARD.search(text)) else 20 * bool(_NEEDS_20.search(text))
    present = next((each[-2:] for each in flags if each.startswith("-std=")), "17")
    if present.isdigit() and wanted > int(present):
        return Cure((f"-std=c++{wanted}",))
    specific = [arch for name, arch in _SPECIFIC.items() if name in text and ".target" in text]
    arch = specific[0] if specific else (found := _NEEDS_TARGET.search(text)) and f"sm_{found[1]}"
    return Cure(arch=arch) if arch and arch != binary.arch else None
