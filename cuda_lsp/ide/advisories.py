"""The ptxas messages that say something the source asked for was dropped or slowed, with cause and cure."""

import re
from enum import StrEnum

from msgspec import Struct

from cuda_lsp.model.figures import PtxasMessage

# A phrase of ptxas's stated reason, and the advice for it. The first match counts.
_WGMMA_ADVICE = {
    "Extern calls": "The kernel calls a function that ptxas cannot see, often printf or assert. "
    "Remove the call, or build with -DNDEBUG and without -rdc.",
    "function boundary": "A call that was not inlined lies between a wgmma and its wait. "
    "Mark the callee __forceinline__, or move the call past the wait.",
    "insufficient register": "Either the accumulators do not fit in the registers allowed, or code touches "
    "them while a wgmma is in flight. Use them only after wgmma.wait_group; else shrink the tile or raise "
    "the register limit.",
    "defining input registers": "Code writes a wgmma's input registers while the pipeline runs. "
    "Prepare them before wgmma.fence.",
    "accumulator registers": "Code uses an accumulator while a wgmma is in flight. Set accumulators before "
    "wgmma.fence, and read them only after wgmma.wait_group.",
    "ill formed": "Keep the order wgmma.fence, wgmma.mma_async, wgmma.commit_group, wgmma.wait_group "
    "on every path.",
    "divergent path": "ptxas had to add a fence or wait in code that it cannot prove uniform. Write the "
    "wgmma.fence and wgmma.wait_group yourself, and branch on warp-uniform values (__shfl_sync).",
}
_WGMMA_FALLBACK = (
    "Each wgmma now waits for the one before. Keep other work on its registers out of the pipeline."
)
_SETMAXNREG_REASONS = {
    "register count at entry": (
        "the register count at entry is unknown",
        "Give the kernel __launch_bounds__(threads, blocks) or __maxnreg__, which fixes that count.",
    ),
    "debugging": ("this is a debug build", "Build without -G to get the register split."),
    "compilation units": (
        "the code is compiled separately",
        "Build this file without -rdc=true, so that ptxas sees the whole kernel.",
    ),
    "'extern' call": (
        "the kernel makes an external call",
        "The usual cause is printf or assert. Remove the call, or build with -DNDEBUG.",
    ),
    "minimum register": (
        "the count is below what the code needs",
        "Ask for more registers in setmaxnreg.dec, or do less in that branch.",
    ),
}
_LOSS = "Potential Performance Loss:"
_SERIALIZED = re.compile(r"wgmma\.mma_async instructions are serialized(?: due to (.*))?")
_PLACE = re.compile(r" (?:in|for) (?:the )?function '.*")
_RAISED_CAP = re.compile(r"adjusting per thread register count of (\d+) to lower bound of (\d+)")
_IGNORED_CAP = re.compile(r"Too big maxrregcount value specified (\d+)")
_IGNORED_BOUND = re.compile(r"(?:Value of|Too many) (.{1,40}?) (?:specified )?for entry .*will be ignored")


class AdvisoryKind(StrEnum):
    WGMMA = "wgmma"
    SETMAXNREG = "setmaxnreg"
    LAUNCH_BOUNDS = "launch-bounds"
    MAXRREGCOUNT = "maxrregcount"
    OTHER = "other"


class Advisory(Struct, frozen=True):
    kind: AdvisoryKind
    summary: str
    advice: str


def advisory_for(message: PtxasMessage) -> Advisory | None:
    """None for a message that reports no loss.

    An injected wgmma wait or arrive is such a message: ptxas does not call it a loss, and tuned libraries
    such as FlashAttention-3 get it in their normal builds.
    """
    text = " ".join(message.text.split())
    if match := _SERIALIZED.search(text):
        return _serialized_wgmma(_PLACE.sub("", match[1] or ""))
    if "'setmaxnreg' ignored" in text:
        return _ignored_setmaxnreg(text)
    if match := _IGNORED_BOUND.search(text):
        return _ignored_bound(match[1])
    if "nctapersm is ignored when neither" in text:
        return Advisory(
            AdvisoryKind.LAUNCH_BOUNDS,
            "the minimum of blocks per SM is ignored: the block size is not bounded",
            "Give __launch_bounds__ a number of threads above zero.",
        )
    if match := _RAISED_CAP.search(text):
        return Advisory(
            AdvisoryKind.MAXRREGCOUNT,
            f"the register limit of {match[1]} is raised to {match[2]}",
            f"This architecture needs at least {match[2]} registers per thread. Ask for that many or more.",
        )
    if match := _IGNORED_CAP.search(text):
        return Advisory(
            AdvisoryKind.MAXRREGCOUNT,
            f"the register limit of {match[1]} is ignored",
            "A thread can have at most 255 registers. Lower the limit or remove it.",
        )
    if _LOSS in text:
        summary = _PLACE.sub("", text.partition(_LOSS)[2]).strip(" .")
        return Advisory(
            AdvisoryKind.OTHER, summary, "ptxas reports that the code may run slower than it was written to."
        )
    return None


def _serialized_wgmma(reason: str) -> Advisory:
    advice = next((advice for phrase, advice in _WGMMA_ADVICE.items() if phrase in reason), _WGMMA_FALLBACK)
    return Advisory(
        AdvisoryKind.WGMMA, f"wgmma is serialized: {reason}" if reason else "wgmma is serialized", advice
    )


def _ignored_setmaxnreg(text: str) -> Advisory:
    for phrase, (reason, advice) in _SETMAXNREG_REASONS.items():
        if phrase in text:
            return Advisory(AdvisoryKind.SETMAXNREG, f"setmaxnreg is ignored: {reason}", advice)
    return Advisory(
        AdvisoryKind.SETMAXNREG,
        "setmaxnreg is ignored",
        "Every warp keeps the registers that it had at launch.",
    )


def _ignored_bound(quantity: str) -> Advisory:
    if quantity == "threads per SM":
        return Advisory(
            AdvisoryKind.LAUNCH_BOUNDS,
            "the minimum of blocks in __launch_bounds__ is ignored: too many threads per SM",
            "Threads times blocks is more than one SM of this architecture holds. Lower the second "
            "argument, or choose it by __CUDA_ARCH__.",
        )
    return Advisory(
        AdvisoryKind.LAUNCH_BOUNDS,
        f"a launch bound is ignored: {quantity} is out of range",
        "The bound asks for more than this architecture has. Lower it, or choose it by __CUDA_ARCH__.",
    )
