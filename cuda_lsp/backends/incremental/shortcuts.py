"""Which shortcuts a command's flags allow. A flag that is not listed here turns a shortcut off."""

import re

from cuda_lsp.backends.job import Job
from cuda_lsp.backends.plan import CUBIN, PTX
from cuda_lsp.model.binary import Shortcut

# With these, the code depends on the preprocessed tokens alone, however they are split or laid out.
_BY_TOKENS = re.compile(
    r"""-(std|stdlib|default-stream|ftemplate-depth|ftemplate-backtrace-limit|diag-suppress|diag-warn)=.*
    | -(maxrregcount|ftz|fmad|prec-div|prec-sqrt|jtd|rdc|dopt|Ofc|static-global-template-stub)=.*
    | -(device-entity-has-hidden-visibility|split-compile)=.* | -Xptxas=.* | -Xcudafe=--diag_.* | -Xcicc=-O\d
    | -O\d | -G | -w | -W.* | -restrict | -noeh | -ewp | -allow-unsupported-compiler | -nohd\w+
    | --(use_fast_math|extra-device-vectorization|expt-relaxed-constexpr|extended-lambda)
    | -Xcompiler=(?!-trigraphs|-ansi|-f\S*charset).*""",
    re.X,
)
# With these, ptxas compiles each kernel on its own, with a private copy of all that it calls.
_BY_KERNEL = re.compile(
    rf"""{PTX} | -o | {CUBIN} | -arch=\w+ | -m64 | -v | -w | --generate-line-info | -O[23]
    | -(maxrregcount|dlcm|dscm|flcm|fscm|regUsageLevel|allow-expensive-optimizations)=\w+
    | --?fmad(=\w+)? | true | false | --?suppress-[\w-]+""",
    re.X,
)


def known_to_hold(job: Job) -> frozenset[Shortcut]:
    if job.tools.plan is None:
        return frozenset()
    found = {Shortcut.STAGED}
    if all(map(_BY_TOKENS.fullmatch, job.command.flags)):
        found |= {Shortcut.HELD, Shortcut.MOVED}
    if all(map(_BY_KERNEL.fullmatch, job.tools.plan.assemble[1:])):
        found.add(Shortcut.CUT)
    return frozenset(found)
