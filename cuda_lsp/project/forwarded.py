"""What may pass through -Xcompiler, -Xptxas, -Xcudafe and -Xcicc.

These tools have options that load plugins, run programs and write files, so only listed ones pass.
"""

import re
from collections.abc import Iterator, Sequence

from cuda_lsp.model.command import PATH_OPTIONS, Dropped, DropReason
from cuda_lsp.project.nvcc_options import Argument, Grammar, Option, Role

_PLAIN_VALUE = re.compile(r"\w[\w.+-]*", re.A)
_SHELL_CHARACTER = re.compile(r"[`$;|&<>()\n]")

TOOL_GRAMMARS = {
    "-Xptxas": Grammar(
        {
            Role.KEEP: """
                -O|--opt-level= -Ofc|--Ofast-compile= -maxrregcount|--maxrregcount=
                -allow-expensive-optimizations|--allow-expensive-optimizations= -fmad|--fmad=
                -dlcm|--def-load-cache= -dscm|--def-store-cache= -flcm|--force-load-cache=
                -fscm|--force-store-cache= -func-maxrregcount|--device-function-maxrregcount=
                -regUsageLevel|--register-usage-level= -maxntid|--maxntid= -minnctapersm|--minnctapersm=
                -override-directive-values|--override-directive-values -ret-end|--return-at-end
                -disable-optimizer-consts|--disable-optimizer-constants
                -no-bb-merge|--dont-merge-basicblocks -opt-fp-atomics|--optimize-float-atomics
                -pic|--position-independent-code= -enable-func-clone-sc|--enable-func-clone-sc=
                -device-stack-protector|--device-stack-protector= -sanitize|--sanitize=
                -sp-bounds-check|--sp-bounds-check -astoolspatch|--compile-as-tools-patch
                -legacy-bar-warp-wide-behavior|--legacy-bar-warp-wide-behavior
                -make-errors-visible-at-exit|--make-errors-visible-at-exit
                -g-tmem-access-check|--g-tensor-memory-access-check
                -gno-tmem-access-check|--gno-tensor-memory-access-check
                -gno-fabric-access-check|--gno-fabric-access-check
                -c|--compile-only -ewp|--extensible-whole-program -g|--device-debug
                -preserve-relocs|--preserve-relocs -split-compile|--split-compile=
                -w|--disable-warnings -suppress-stack-size-warning|--suppress-stack-size-warning
                -suppress-double-demote-warning|--suppress-double-demote-warning
                -suppress-sparse-mma-advisory-info|--suppress-sparse-mma-advisory-info
                --suppress-async-bulk-multicast-advisory-warning
            """,
            DropReason.HIDES_FIGURES: "-Werror|--warning-as-error",
            DropReason.WRITES_A_FILE: "-o|--output-file=",
            DropReason.UNCHECKED_INPUT: """
                -optf|--options-file= -ias|--input-as-string= -apply-controls|--apply-controls=
            """,
            DropReason.NOT_NEEDED: """
                -v|--verbose -v2|--verbose2 -lineinfo|--generate-line-info -e|--entry=
                -warn-spills|--warn-on-spills -annotate|--compiler-annotations -jobserver|--jobserver
                -suppress-debug-info|--suppress-debug-info -m|--machine=
                -suppress-position-independent-code-warning|--suppress-position-independent-code-warning
                -warn-lmem-usage|--warn-on-local-memory-usage
                -warn-double-usage|--warn-on-double-precision-use
            """,
        },
        joined="O",
    ),
    "-Xcudafe": Grammar(
        {
            Role.KEEP_EACH: "--diag_suppress= --diag_warning= --diag_remark=",
            DropReason.HIDES_FIGURES: "--diag_error= --promote_warnings",
            DropReason.NOT_NEEDED: "--display_error_number",
        }
    ),
    "-Xcicc": Grammar({Role.KEEP: "-O="}, joined="O"),
}

# Device code sees a host flag through the macros that it predefines, and any -f or -m flag may set one. So
# each passes that cannot name a file or a program, unless it is known to be of no use here.
_HOST_FLAG = re.compile(
    r"""-O[0-3sgz]? | -Ofast | -pthread | -ansi | -trigraphs
    | -w | -Wno-(cpp|deprecated|builtin-macro-redefined)
    | -std=(c|gnu)\+\+\w\w | -stdlib=lib(std)?c\+\+ | -m\w[\w.+-]*(=\w[\w.+-]*)? | -f\w[\w+-]*
    | -f(no-)?(sanitize|cf-protection|abi-version|fp-contract|excess-precision|pack-struct|aligned-new|openmp
        |(input|exec|wide-exec)-charset)=\w[\w.+-]*""",
    re.X | re.A,
)
_HOST_REASONS = (
    (
        re.compile(r"@|-B|--?(wrapper|specs|prefix)|-f(pass-)?plugin|-X(?!linker)[a-z]|-mllvm|-fmodule"),
        DropReason.RUNS_A_PROGRAM,
    ),
    (re.compile(r"-Werror|-pedantic-errors"), DropReason.HIDES_FIGURES),
    (
        re.compile(r"-o|-M|--?save-temps|-f(dump|opt-info|stack-usage|callgraph|save-|time-|compare-debug)"),
        DropReason.WRITES_A_FILE,
    ),
    (
        re.compile(
            r"""-W(?!no-(cpp|deprecated|builtin-macro-redefined)$) | -[glL] | -Xlinker | / | --coverage
            | -(pedantic|pipe|rdynamic|static|shared|pg)
            | -f(no-)?(diagnostics|color-|ansi-escape|message-length|max-errors|error-limit|debug-|lto|fat-lto
                |use-l|profile|test-coverage|coverage|visibility|template-backtrace|random-seed|sanitize-recover
                |\w+-report|syntax-only|preprocessed|directives-only|working-directory|pch-)""",
            re.X,
        ),
        DropReason.NOT_NEEDED,
    ),
)
_PREFIX_MAP = re.compile(r"-f(?:file|macro)-prefix-map=(.*=.*)")
_SANITIZERS = re.compile(r"(-f(?:no-)?sanitize=)(.*,.*)")
_HOST_SEPARATE_VALUE = frozenset(
    {"-o", "-B", "-wrapper", "-specs", "-MF", "-MT", "-MQ", "-Xclang", "-Xlinker", "-mllvm"}
)
_HOST_PREPROCESSOR = (
    Option("-D", True, Role.MACRO),
    Option("-U", True, Role.MACRO),
    *(Option(name, True, Role.PATH) for name in PATH_OPTIONS),
)


def is_plain(value: str) -> bool:
    return _PLAIN_VALUE.fullmatch(value) is not None


def refusal(text: str, reason: DropReason = DropReason.UNKNOWN) -> Dropped:
    return Dropped(text, DropReason.SHELL_CHARACTERS if _SHELL_CHARACTER.search(text) else reason)


def parse_host(words: Sequence[str]) -> Iterator[Argument]:
    """gcc's and clang's grammar, as far as device code can tell."""
    rest = iter(words)
    for word in rest:
        option = next((option for option in _HOST_PREPROCESSOR if word.startswith(option.name)), None)
        if option and word == option.name:
            value = next(rest, "")
            yield Argument(option, value, f"{word} {value}")
        elif option and not word.startswith(f"{option.name}-"):  # -include-pch is another option
            yield Argument(option, word.removeprefix(option.name).removeprefix("="), word)
        elif mapped := _PREFIX_MAP.fullmatch(word):
            yield Argument(Option(word, True, Role.PREFIX_MAP), mapped[1], word)
        elif listed := _SANITIZERS.fullmatch(word):  # nvcc would cut the list at its commas
            yield from parse_host([listed[1] + each for each in listed[2].split(",")])
        else:
            text = f"{word} {next(rest, '')}".rstrip() if word in _HOST_SEPARATE_VALUE else word
            reason = next((reason for pattern, reason in _HOST_REASONS if pattern.match(word)), None)
            if reason is None and _HOST_FLAG.fullmatch(word):
                yield Argument(Option(word, False, Role.KEEP), "", word)
            else:
                yield Argument(
                    Option(word, False, refusal(text, reason or DropReason.UNKNOWN).reason), "", text
                )


def split_off_preprocessor(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The host compiler's own words, and those that -Wp and -Xpreprocessor hand to its preprocessor."""
    own: list[str] = []
    handed_on: list[str] = []
    rest = iter(words)
    for word in rest:
        if word.startswith("-Wp,"):
            # Only here do these two take the name of their file.
            handed_on += ["-MF" if each in ("-MD", "-MMD") else each for each in word.split(",")[1:]]
        elif word == "-Xpreprocessor":
            handed_on.append(next(rest, ""))
        else:
            own.append(word)
    return own, handed_on
