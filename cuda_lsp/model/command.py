"""How a unit is compiled, in a form that is safe to run."""

from enum import StrEnum

from msgspec import Struct

PATH_OPTIONS = frozenset({"-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"})
INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE")  # environment variables that act like -I


class DropReason(StrEnum):
    NOT_NEEDED = "not needed"
    WRITES_A_FILE = "writes a file"
    HIDES_FIGURES = "warnings as errors would hide the figures"
    LAUNCHER = "a launcher, which is not run"
    OTHER_PROGRAM = "unsafe: another program, which is not run"
    DEBUG = "turns optimisation off; keepDebug keeps it"
    UNKNOWN = "not a known flag"
    RUNS_A_PROGRAM = "unsafe: could run a program"
    SHELL_CHARACTERS = "unsafe: holds characters that a shell acts on"
    UNCHECKED_INPUT = "unsafe: reads input that is not checked"
    REPLACES_TOOLKIT = "unsafe: replaces a part of the toolkit"
    NOT_A_MACRO = "unsafe: not a macro name"
    NAMED_BY_PROJECT = "unsafe: .cuda-lsp.toml cannot name a program"
    NOT_A_COMPILER = "unsafe: not a known compiler"
    UNTRUSTED = "unsafe: inside the workspace, and not trusted"
    NOT_FOUND = "not found"
    WINDOWS_PROGRAM = "a Windows program"


ROUTINE_DROPS = frozenset({DropReason.NOT_NEEDED, DropReason.WRITES_A_FILE})
# -G does change the figures, but it has a note of its own.
_HARMLESS_DROPS = ROUTINE_DROPS | {
    DropReason.HIDES_FIGURES,
    DropReason.LAUNCHER,
    DropReason.OTHER_PROGRAM,
    DropReason.DEBUG,
}


class Target(Struct, frozen=True):
    """`virtual` sets `__CUDA_ARCH__` (compute_80); `real` is what ptxas assembles for (sm_86)."""

    virtual: str
    real: str


class Dropped(Struct, frozen=True):
    """A part of the build's command that was left out, and why in a few words."""

    flag: str
    reason: DropReason


class Cure(Struct, frozen=True):
    """What to add to a command, so that an error goes away."""

    flags: tuple[str, ...] = ()
    arch: str = ""
    include: tuple[str, str] | None = None  # a preprocessor option, and a folder
    header: str = ""  # the file in that folder which was missed

    def words(self, start: str | None = None) -> list[str]:
        """For nvcc, without the architecture. A folder below `start` is given from there."""
        if self.include is None:
            return list(self.flags)
        option, folder = self.include
        folder = (f"{folder}/".removeprefix(f"{start}/")[:-1] or ".") if start else folder
        if option == "-idirafter":
            return [f'-Xcompiler={option},"{folder}"', *self.flags]
        folder = f'"{folder}"' if "," in folder else folder
        return [*([option + folder] if option == "-I" else [option, folder]), *self.flags]


class UnreadBuild(Struct, frozen=True):
    file: str
    remedy: str  # a command to run in its folder
    has_changed: bool = False  # it was read, and is no longer the same


class Command(Struct, frozen=True):
    """A command rebuilt from known flags. Every path is absolute; it runs in any folder."""

    unit: str
    origin: str  # where it came from, as a phrase: "build/compile_commands.json, borrowed from a.cu"
    link: str | None = None  # the link by which the unit is named: quoted includes start beside it
    # The user's setting, else the build's compiler where it may be run. None leaves it to the search.
    nvcc: str | None = None
    host_compiler: str | None = None
    # nvcc flags without target, phase, input or output. nvcc hands them to a shell, so none holds a
    # character that a shell acts on.
    flags: tuple[str, ...] = ()
    # (option, value) for the host preprocessor, as it must receive them: -D, -U and PATH_OPTIONS. The
    # values are any text. They travel in a response file, which no shell reads.
    preprocessor: tuple[tuple[str, str], ...] = ()
    targets: tuple[Target, ...] = ()  # the first is shown; empty leaves it to the local GPU
    # The virtual architectures that the build compiles together, or `all` or `all-major`.
    built_archs: tuple[str, ...] = ()
    # How the command writes the unit and each of its paths, which decides `__FILE__`.
    spellings: tuple[tuple[str, str], ...] = ()
    prefix_maps: tuple[tuple[str, str], ...] = ()  # the command's own -fmacro-prefix-map, in order
    foreign_folders: tuple[str, ...] = ()  # the include folders that belong to another project
    relocatable: bool = False  # -rdc or -dlto: the figures are from before linking
    link_time_optimised: bool = False  # -dlto: the linker compiles every kernel anew
    debug_dropped: bool = False  # the build itself has -G
    translated: bool = False  # the build uses clang
    borrowed: bool = False  # from a neighbour's entry
    may_guess: bool = False  # no build has the last word on it
    stated: str = ""  # a key for all that was not guessed
    guessed: tuple[Cure, ...] = ()
    unread_build: UnreadBuild | None = None
    dropped: tuple[Dropped, ...] = ()
    untrusted: tuple[str, ...] = ()  # compilers inside the workspace that the user has not been asked about
    barred: tuple[str, ...] = ()  # entries of PATH and its kin that lead into the workspace, untrusted
    inputs: tuple[str, ...] = ()  # files, present or not, whose change can change this command

    @property
    def paths(self) -> list[str]:
        """The folders and files that the preprocessor is pointed to."""
        return [value for option, value in self.preprocessor if option in PATH_OPTIONS]

    @property
    def is_device_linked(self) -> bool:
        """ptxas's own -c makes code relocatable too, but nvcc does not know of it."""
        return "-rdc=true" in self.flags

    @property
    def dropped_that_may_matter(self) -> list[Dropped]:
        """Without these the figures may not be the build's."""
        return [each for each in self.dropped if each.reason not in _HARMLESS_DROPS]
