from collections.abc import Iterator

from cuda_lsp.analysis.launching import Launches
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.binary import Binary, Function, Launch, Place, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import parse_name, short_name


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """A reason that holds on several architectures is given once."""
    found: dict[tuple[Place, str], tuple[Binary, Launch, Function | None, dict[str, None]]] = {}
    for binary in analysis.binaries:
        launches = Launches(binary)
        for launch in binary.host.launches if binary.host else ():
            kernel = launches.kernel_of(launch)
            place = _place(binary, launch, kernel)
            if place and place.file == analysis.path and (failure := launches.failure(launch)):
                found.setdefault((place, failure.reason), (binary, launch, kernel, {}))[3][binary.arch] = None
    for (place, reason), (binary, launch, kernel, archs) in found.items():
        name = short_name(parse_name(kernel.symbol)) if kernel else ""
        if place == launch.place:
            subject, related = "This launch", kernel and Related(kernel.place, f"{name} is defined here")
        else:
            subject, related = f"A launch of {name}", Related(launch.place, "it is launched here")
        yield Finding(
            place.line,
            f"{subject} fails on {' and '.join(archs)}. {reason}",
            related=(related,) if related else (),
            kernel=kernel,
            is_stale=bool(binary.host and binary.host.is_stale),
        )


def _place(binary: Binary, launch: Launch, kernel: Function | None) -> Place | None:
    """A header that launches a kernel of the unit's own file is a wrapper, which serves many."""
    unit = binary.command.unit
    if kernel and kernel.place.file == unit != launch.place.file:
        return kernel.place
    return launch.place if binary.sources.is_users(launch.place.file) else None


RULE = Rule(
    severity=Severity.ERROR,
    given_for="A launch that is certain to fail: its block, grid, registers, cluster or shared memory "
    "is over a limit.",
    not_given_for="Sizes that the host compiler cannot tell. Launches that the host code may rule out.",
    checks={Basis.FIGURES: _check},
)
