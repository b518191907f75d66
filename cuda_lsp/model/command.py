"""How a unit is compiled, in a form that is safe to run."""

from msgspec import Struct

PATH_OPTIONS = frozenset({"-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"})


NOT_NEEDED, WRITES_A_FILE = "not needed", "writes a file"  # reasons for dropping that change no figure


class Target(Struct, frozen=True):
    """`virtual` sets `__CUDA_ARCH__` (compute_80); `real` is what ptxas assembles for (sm_86)."""

    virtual: str
    real: str


class Dropped(Struct, frozen=True):
    """A part of the build's command that was left out, and why in a few words."""

    flag: str
    reason: str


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
    relocatable: bool = False  # -rdc or -dlto: the figures are from before linking
    debug_dropped: bool = False  # the build itself has -G
    translated: bool = False  # the build uses clang
    borrowed: bool = False  # from a neighbour's entry
    dropped: tuple[Dropped, ...] = ()
    untrusted: tuple[str, ...] = ()  # compilers inside the workspace that the user has not been asked about
    barred: tuple[str, ...] = ()  # entries of PATH and its kin that lead into the workspace, untrusted
    inputs: tuple[str, ...] = ()  # files, present or not, whose change can change this command

    @property
    def paths(self) -> list[str]:
        """The folders and files that the preprocessor is pointed to."""
        return [value for option, value in self.preprocessor if option in PATH_OPTIONS]
