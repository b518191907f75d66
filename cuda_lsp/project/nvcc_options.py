"""nvcc's grammar: every option, whether it takes a value, and what becomes of it here."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from cuda_lsp.model.command import DropReason


class Role(Enum):
    KEEP = auto()  # the last one wins
    KEEP_EACH = auto()
    MACRO = auto()
    PATH = auto()
    PREFIX_MAP = auto()  # changes `__FILE__`
    FORWARD = auto()  # options for one of nvcc's tools
    TARGET = auto()
    RELOCATABLE = auto()
    DEBUG = auto()
    HOST_COMPILER = auto()
    OPTIONS_FILE = auto()


class Option(NamedTuple):
    name: str  # the canonical spelling
    takes_value: bool
    role: Role | DropReason


# Each word is an option's spellings, canonical first, and ends in `=` if it takes a value.
_NVCC: dict[Role | DropReason, str] = {
    Role.KEEP: """
        -std|--std= -stdlib|--stdlib= -O|--optimize= -Ofc|--Ofast-compile= -dopt|--dopt=
        -maxrregcount|--maxrregcount= --use_fast_math|-use_fast_math -ftz|--ftz= -fmad|--fmad=
        -prec-div|--prec-div= -prec-sqrt|--prec-sqrt= -restrict|--restrict -noeh|--no-exceptions
        --extra-device-vectorization|-extra-device-vectorization -default-stream|--default-stream=
        --expt-relaxed-constexpr|-expt-relaxed-constexpr -ftemplate-depth|--ftemplate-depth=
        --extended-lambda|-extended-lambda|--expt-extended-lambda|-expt-extended-lambda
        -ftemplate-backtrace-limit|--ftemplate-backtrace-limit= -jtd|--jump-table-density=
        -nohdinitlist|--no-host-device-initializer-list -nohdmoveforward|--no-host-device-move-forward
        -allow-unsupported-compiler|--allow-unsupported-compiler -ewp|--extensible-whole-program
        -static-global-template-stub|--static-global-template-stub= --no-align-double
        -device-entity-has-hidden-visibility|--device-entity-has-hidden-visibility=
        -split-compile|--split-compile= -keep-device-functions|--keep-device-functions
        -device-stack-protector|--device-stack-protector= -fdevice-sanitize|--fdevice-sanitize=
        -astoolspatch|--compile-as-tools-patch -enable-tile|--enable-tile -simt-only|--simt-only
        -tile-preview|--tile-preview= -skip-ptx-semantics-check|--skip-ptx-semantics-check
        -safety-compat|--safety-compatibility -w|--disable-warnings -Wreorder|--Wreorder
        -Wdefault-stream-launch|--Wdefault-stream-launch -Wmissing-launch-bounds|--Wmissing-launch-bounds
        -Wext-lambda-captures-this|--Wext-lambda-captures-this -Wconversion|--Wconversion
        -Wno-deprecated-declarations|--Wno-deprecated-declarations
        -Wno-deprecated-gpu-targets|--Wno-deprecated-gpu-targets
    """,
    Role.KEEP_EACH: "-diag-suppress|--diag-suppress= -diag-warn|--diag-warn=",
    Role.MACRO: "-D|--define-macro= -U|--undefine-macro=",
    Role.PATH: "-I|--include-path= -isystem|--system-include= -include|--pre-include=",
    Role.FORWARD: """
        -Xcompiler|--compiler-options= -Xptxas|--ptxas-options= -Xcudafe|--cudafe-options=
        -Xcicc|--cicc-options=
    """,
    Role.TARGET: "-arch|--gpu-architecture= -code|--gpu-code= -gencode|--generate-code=",
    Role.RELOCATABLE: """
        -rdc|--relocatable-device-code= -dc|--device-c -dw|--device-w -dlto|--dlink-time-opt|-lto|--lto
    """,
    Role.DEBUG: "-G|--device-debug",
    Role.HOST_COMPILER: "-ccbin|--compiler-bindir=",
    Role.OPTIONS_FILE: "-optf|--options-file=",
    DropReason.HIDES_FIGURES: "-Werror|--Werror= -diag-error|--diag-error=",
    DropReason.WRITES_A_FILE: """
        -o|--output-file= -odir|--output-directory= -MF|--dependency-output= -time|--time=
        -MD|--generate-dependencies-with-compile -MMD|--generate-nonsystem-dependencies-with-compile
        -keep|--keep -keep-dir|--keep-dir= -save-temps|--save-temps -clean|--clean-targets
        -objtemp|--objdir-as-tempdir -fdevice-time-trace|--fdevice-time-trace=
    """,
    DropReason.RUNS_A_PROGRAM: "-run|--run -run-args|--run-args= -arbin|--archiver-binary=",
    DropReason.REPLACES_TOOLKIT: """
        -ldir|--libdevice-directory= -target-dir|--target-directory= -noprof|--dont-use-profile
        -apply-controls|--apply-controls= -qpp-config|--qpp-config=
    """,
    DropReason.NOT_NEEDED: """
        -c|--compile -cuda|--cuda -cubin|--cubin -fatbin|--fatbin -ptx|--ptx -optix-ir|--optix-ir
        -ltoir|--ltoir -tile-only|--tile-only -tilebc|--tilebc -tilecubin|--tilecubin
        -tilefatbin|--tilefatbin -E|--preprocess -M|--generate-dependencies
        -MM|--generate-nonsystem-dependencies -MP|--generate-dependency-targets
        -MT|--dependency-target-name= -dlink|--device-link -link|--link -lib|--lib -x|--x=
        -l|--library= -L|--library-path= -cudart|--cudart= -cudadevrt|--cudadevrt= -shared|--shared
        -Xlinker|--linker-options= -Xarchive|--archive-options= -Xnvlink|--nvlink-options=
        -Xnvprune|--nvprune-options= -Xfatbin|--fatbin-options= -Xtileiras|--tileiras-options=
        -use-local-env|--use-local-env -force-cl-env-setup|--force-cl-env-setup -pg|--profile
        -g|--debug -lineinfo|--generate-line-info -opt-info|--optimization-info= -m|--machine=
        -m64|--m64 -gen-opt-lto|--gen-opt-lto -forward-unknown-opts|--forward-unknown-opts
        -forward-unknown-to-host-compiler|--forward-unknown-to-host-compiler
        -forward-unknown-to-host-linker|--forward-unknown-to-host-linker -dryrun|--dryrun
        -v|--verbose -v2|--verbose2 -t|--threads= -fmax-errors|--fmax-errors=
        -split-compile-extended|--split-compile-extended= -fdevice-syntax-only|--fdevice-syntax-only
        -fdevice-time-trace-granularity|--fdevice-time-trace-granularity= -idp|--input-drive-prefix=
        -ddp|--dependency-drive-prefix= -dp|--drive-prefix= -nodlink|--no-device-link -e|--entries=
        -prune|--prune -src-in-ptx|--source-in-ptx -res-usage|--resource-usage
        -no-compress|--no-compress -compress-mode|--compress-mode= -concat|--concat
        -code-ls|--list-gpu-code -arch-ls|--list-gpu-arch -err-no|--display-error-number
        -no-err-no|--no-display-error-number -brief-diag|--brief-diagnostics=
        -hls|--host-linker-script= -aug-hls|--augment-host-linker-script -r|--relocatable-link
        -reloc-ptx|--relocatable-ptx -frandom-seed|--frandom-seed= -jobserver|--jobserver
        -utf-8|--utf-8 -h|--help -V|--version
    """,
}


class Argument(NamedTuple):
    option: Option | None  # None for an input file or a word that the grammar lacks
    value: str  # the word itself where there is no option
    text: str  # as it was written


class Grammar:
    """Options in NVIDIA's style: `-name value`, `-name=value`, and `-Xvalue` for the letters in `joined`."""

    def __init__(self, table: dict[Role | DropReason, str], joined: str = "") -> None:
        self._joined = joined
        self.options: dict[str, Option] = {}
        for role, words in table.items():
            for word in words.split():
                spellings = word.removesuffix("=").split("|")
                self.options |= dict.fromkeys(spellings, Option(spellings[0], word.endswith("="), role))

    def parse(self, words: Sequence[str]) -> Iterator[Argument]:
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            option = self.options.get(name)
            if option and option.takes_value and not equals:
                value = next(rest, "")
                yield Argument(option, value, f"{word} {value}".rstrip())
            elif option and option.takes_value == bool(equals):
                yield Argument(option, value, word)
            elif self._is_joined(word):
                yield Argument(self.options[word[:2]], word[2:], word)
            else:
                yield Argument(None, word, word)

    def _is_joined(self, word: str) -> bool:
        if len(word) < 3 or word[0] != "-" or word[1] not in self._joined:
            return False
        # -mavx2 and -Ofast are the host compiler's.
        return word[1] not in "Omt" or word[2:].isdigit()


NVCC = Grammar(_NVCC, joined="DUILlOmt")
