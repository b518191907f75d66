"""The result of compiling one unit for one architecture. Lines count from 1; paths are real paths."""

from collections.abc import Callable
from enum import IntEnum, StrEnum

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.model.code import Chain, Code
from cuda_lsp.model.command import Command, Cure
from cuda_lsp.model.figures import FunctionFigures, ModuleFigures, PtxasMessage, Resources, Severity


class Place(Struct, frozen=True, order=True, array_like=True, gc=False):
    file: str
    line: int


class Related(Struct, frozen=True):
    place: Place
    text: str


class Message(Struct, frozen=True):
    """An error or warning from any of the tools."""

    severity: Severity
    text: str
    place: Place | None = None
    # The tools' columns are in preprocessed text, so a message names its token and which one of them.
    token: str = ""
    occurrence: int = 0
    related: tuple[Related, ...] = ()  # innermost first
    cures: tuple[Cure, ...] = ()
    cause: str = ""  # where more is known than the text says


class Note(Struct, frozen=True):
    """What ptxas said about one function."""

    message: PtxasMessage
    chain: Chain


class Assembled(Struct, frozen=True):
    """All that ptxas and nvdisasm make of one function's PTX. It is cached under `Function.key`."""

    resources: Resources
    callees: tuple[FunctionFigures, ...] = ()
    notes: tuple[Note, ...] = ()
    code: Code | None = None
    checksum: str = ""  # of its bytes in the cubin, for the audit
    virtual_resources: int = 0  # a block's claim on tensor memory, as the occupancy calculator counts it


class LinkEffect(StrEnum):
    """A figure that the device linker can still raise."""

    REGISTERS = "registers"
    STACK = "stack"
    SPILLS = "spills"
    SHARED_MEMORY = "shared memory"
    CODE = "machine code"  # under -dlto the linker's is another, and only its figures are read


type Block = tuple[int, int, int]


class Parameter(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    size: int
    is_scalar: bool


class Directives(Struct, frozen=True):
    """What a kernel's head says about its launches, besides the most threads."""

    block: tuple[int, int, int] | None = None  # from __block_size__
    cluster: tuple[int, int, int] | None = None
    max_cluster: int | None = None
    grid_counts_clusters: bool = False
    is_private: bool = False  # no other unit can name it


class Function(Struct, frozen=True):
    """A kernel, or under separate compilation a `__device__` function."""

    symbol: str
    is_kernel: bool
    key: str
    places: tuple[Place, ...]  # the first is its name's
    definitions: dict[str, int]  # for each callee with source, the index of its name's place
    max_threads: int | None  # from __launch_bounds__
    dynamic_smem: bool  # it uses `extern __shared__`
    assembled: Assembled
    link_effects: frozenset[LinkEffect] = frozenset()
    has_bounded_stack: bool = True
    directives: Directives = Directives()
    parameters: tuple[Parameter, ...] = ()
    has_known_spills: bool = True  # an older cubin does not mark them

    @property
    def is_before_linking(self) -> bool:
        return bool(self.link_effects - {LinkEffect.CODE})

    @property
    def place(self) -> Place:
        return self.places[0]

    @property
    def resources(self) -> Resources:
        return self.assembled.resources

    @property
    def code(self) -> Code | None:
        return self.assembled.code


type Dims = tuple[int | None, int | None, int | None]


class Reach(StrEnum):
    """What decides whether a launch runs, as far as its unit shows."""

    ALWAYS = "always"
    SOMETIMES = "sometimes"  # a branch, or an exit in a unit that asks about the device
    BY_DEVICE = "by device"  # a branch, in a unit that asks about the device or tests `__CUDA_ARCH__`


class Launch(Struct, frozen=True):
    """One launch, with the constants of one of its callers. A value that is not certain is None."""

    place: Place
    kernel: str | None  # its symbol in the host code
    grid: Dims
    block: Dims
    dynamic_smem: int | None
    cluster: Dims | None = None  # None: the launch sets none
    arguments: tuple[int | float | None, ...] = ()  # one for each of the kernel's parameters, in a `<<<>>>`
    reach: Reach = Reach.ALWAYS
    checked: frozenset[int] = frozenset()  # those of its sizes that a branch before it tests


class OptIn(Struct, frozen=True):
    """A call of `cudaFuncSetAttribute`. None is what is not known."""

    kernel: str | None
    value: int | None


class HostCode(Struct, frozen=True):
    """What a unit's host code does with kernels."""

    launches: tuple[Launch, ...] = ()
    smem_opt_ins: tuple[OptIn, ...] = ()
    cluster_opt_ins: tuple[OptIn, ...] = ()
    exposed: frozenset[str] = frozenset()  # kernels that code which is not seen can get hold of
    problem: str = ""  # why the launches are not known
    is_stale: bool = False  # it is of an earlier text


class LinkedKernel(Struct, frozen=True):
    resources: Resources | None  # as nvlink prints them
    optimised: FunctionFigures | None  # under -dlto, what ptxas printed instead
    callees: tuple[FunctionFigures, ...]
    undefined: tuple[str, ...]
    errors: tuple[str, ...]


class Link(Struct, frozen=True):
    """What the device linker made of a unit."""

    kernels: dict[str, LinkedKernel] = {}  # by symbol
    units: tuple[str, ...] = ()  # the others
    files: frozenset[str] = frozenset()  # whose change can change it
    problem: str = ""


class Stage(IntEnum):
    PREVIEW = 0  # one instance, compiled with the others left out
    SOME_FIGURES = 1  # every instance of the kernel under edit
    FIGURES = 2
    LINES = 3
    COMPLETE = 4


class Shortcut(StrEnum):
    """A way in which a result was had sooner than from plain nvcc."""

    STAGED = "staged"  # nvcc's steps were run directly
    HELD = "held"  # by compilers that had read the preamble already
    CUT = "cut"  # only some kernels were assembled
    MOVED = "moved"  # an earlier result got new line numbers


class Sources(Struct, frozen=True):
    """What a compile read."""

    own: dict[str, str]  # the project's files, each with the digest of its text
    system: frozenset[str]
    missing: tuple[str, ...] = ()  # includes that were not found
    probed: frozenset[str] = frozenset()  # names in `__has_include`
    links: frozenset[str] = frozenset()  # the symbolic links that led to the project's files
    libraries: frozenset[str] = frozenset()  # those of `own` that belong to a library

    def is_users(self, path: str) -> bool:
        return path not in self.system and path not in self.libraries


class Binary(Struct, frozen=True):
    command: Command
    arch: str
    toolkit: str  # as in "CUDA 13.5.79"
    stage: Stage
    sources: Sources
    functions: tuple[Function, ...] = ()
    messages: tuple[Message, ...] = ()
    module: ModuleFigures = ModuleFigures()
    host: HostCode | None = None  # from a pass of its own, which comes later
    link: Link | None = None  # so does this; it is set once the functions have its figures
    blocks: dict[str, Block] = {}  # by symbol: the shape that a comment or a setting states
    # For a library's kernel template, the user's line that first instantiates it.
    sites: tuple[tuple[Place, Place], ...] = ()
    tile_kernels: tuple[tuple[str, Place], ...] = ()  # another compiler's: they have no figures
    shortcuts: frozenset[Shortcut] = frozenset()  # those that no audit has confirmed
    is_built: bool = False  # it was read from a file
    failed: bool = False
    limitations: tuple[str, ...] = ()  # what could not be had, and why
    remarks: tuple[str, ...] = ()  # what else a reader of its figures must know
    seconds: float = 0.0  # until its figures, when it was compiled

    @property
    def kernels(self) -> list[Function]:
        return [function for function in self.functions if function.is_kernel]

    @property
    def has_lines(self) -> bool:
        if self.stage == Stage.PREVIEW:
            return any(each.code for each in self.functions)
        return self.stage >= Stage.LINES and not self.failed

    @property
    def errors(self) -> list[Message]:
        return [message for message in self.messages if message.severity is Severity.ERROR]

    def relocated(self, move: Callable[[Place], Place]) -> Binary:
        return replace(
            self,
            functions=tuple(replace(each, places=tuple(map(move, each.places))) for each in self.functions),
            messages=tuple(
                replace(
                    message,
                    place=message.place and move(message.place),
                    related=tuple(replace(each, place=move(each.place)) for each in message.related),
                )
                for message in self.messages
            ),
            sites=tuple((move(kernel), move(site)) for kernel, site in self.sites),
            tile_kernels=tuple((name, move(place)) for name, place in self.tile_kernels),
        )
