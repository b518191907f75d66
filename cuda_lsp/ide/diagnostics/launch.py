from collections.abc import Iterator

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.binary import Launch, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import short_name


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """Only where every instance that a launch can mean is certain to fail."""
    meant: dict[Launch, list[Instance]] = {}
    for instance in analysis.instances[0]:
        for launch in instance.launches.of(instance.function):
            meant.setdefault(launch, []).append(instance)
    failing = {
        launch: instances[0]
        for launch, instances in meant.items()
        if all(each.launches.failure(launch, each.function) for each in instances)
    }
    for launch in analysis.binary.launches if failing else ():
        kernel = failing.get(analysis.instances[0][0].launches.first_like(launch))
        if kernel and launch.place.file == analysis.path:
            related = (Related(kernel.function.place, f"{short_name(kernel.name)} is defined here"),)
            reason = kernel.launches.failure(launch, kernel.function)
            text = f"This launch fails on {analysis.binary.arch}. {reason}"
            yield Finding(launch.place.line, text, related=related, kernel=kernel.function)


RULE = Rule(
    severity=Severity.ERROR,
    given_for="A `<<<>>>` that is certain to fail: too many threads for its registers or its bounds, "
    "or too much shared memory.",
    not_given_for="Arguments that are not certain.",
    checks={Basis.FIGURES: _check},
)
