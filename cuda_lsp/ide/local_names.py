"""Which variable of the source an object in the stack frame is.

The compiler says only on which lines the object is used. It gets a name where one variable is named on those
lines, fits its size, and matches them better than any other.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.model.binary import Function, Place
from cuda_lsp.model.code import Chain, LocalObject, Tag
from cuda_lsp.syntax.variables import FunctionScope, Variable

_WIDEST_ALIGNMENT = 16


class Declared(NamedTuple):
    file: str
    variable: Variable

    @property
    def place(self) -> Place:
        return Place(self.file, self.variable.line)


def local_names(
    function: Function, objects: Sequence[LocalObject], outlines: Outlines
) -> Iterator[Declared | None]:
    """Where several objects fit the same variables equally, all that is said of one holds for the others."""
    best = [_best(function, each, outlines) for each in objects]
    certain = {each[0] for each in best if len(each) == 1}
    open_ones = [
        tuple(each if len(each) == 1 else (one for one in each if one not in certain)) for each in best
    ]
    groups = list(
        zip(open_ones, ((each.size, each.cause, each.cause_chain) for each in objects), strict=True)
    )
    sizes, taken = Counter(groups), Counter[object]()
    for group in groups:
        candidates = group[0]
        is_settled = len(candidates) == 1 or (candidates and len(candidates) == sizes[group])
        yield candidates[taken[group] % len(candidates)] if is_settled else None
        taken[group] += 1


def _best(function: Function, local: LocalObject, outlines: Outlines) -> list[Declared]:
    if local.kind in (Tag.PRINTF, Tag.SLOW_PATH):
        return []
    if local.parameter is not None and local.function in function.definitions:
        place = function.places[function.definitions[local.function]]
        scope = outlines.scope(place)
        if scope and scope.definition.class_line is None:
            return [
                Declared(place.file, each) for each in scope.parameters if each.position == local.parameter
            ]

    def named(chain: Chain) -> dict[Declared, int]:
        """A caller's variable can be meant only by way of a pointer, a reference or `this`."""
        found: dict[Declared, int] = {}
        passed: list[tuple[str, int]] = []  # the callee's parameters that its line names
        for place in (function.places[at] for at in chain):
            scope, wanted, passed = outlines.scope(place), passed, []
            if scope:
                given = [scope.argument(place.line, *each) for each in wanted]
                variables = scope.named_on(place.line)
                if given and all(
                    each and (each.is_own_storage or each.position is not None) for each in given
                ):
                    variables = set(filter(None, given))
                passed = _passed(scope, variables)
                own = (each for each in variables if each.position is None or not scope.definition.is_kernel)
                found |= {Declared(place.file, each): place.line for each in own if _fits(each, local)}
                is_passed = any(each.position is not None and not each.is_own_storage for each in variables)
                if found and not (is_passed or scope.definition.class_line):
                    break
        return found

    uses = list(map(named, local.uses))

    def score(declared: Declared) -> tuple[int, bool, bool, float]:
        variable, lines = declared.variable, [each[declared] for each in uses if declared in each]
        scope = outlines.scope(declared.place)
        everywhere = scope.lines_that_name(variable) if scope else set()
        # Inlined functions share a slot where only one of them runs at a time.
        namesakes = sum(any(other.variable.name == variable.name for other in each) for each in uses)
        return namesakes, variable.size is not None, bool(variable.extents), -len(everywhere - set(lines))

    candidates = named(local.cause_chain) if local.cause_chain else {each for use in uses for each in use}
    scores = {each: score(each) for each in candidates}
    top = max(scores.values(), default=(0,))
    winners = [each for each in scores if scores[each] == top and 2 * top[0] >= len(uses)]
    return sorted(winners, key=lambda each: (each.file, each.variable.offset))


def _passed(scope: FunctionScope, variables: set[Variable]) -> list[tuple[str, int]]:
    """Nothing where `this` or a pointer of its own may lead to the object as well."""
    indirect = [each for each in variables if not each.is_own_storage]
    positions = [each.position for each in indirect if each.position is not None]
    is_whole = len(positions) == len(indirect) and not scope.definition.class_line
    return [(scope.definition.name, each) for each in positions] if is_whole else []


def _fits(variable: Variable, local: LocalObject) -> bool:
    if not variable.is_own_storage:
        return False
    if variable.size is None:
        return bool(variable.extents) or "constexpr" not in variable.words
    is_like = bool(variable.extents) or local.kind is Tag.VARIABLE or variable.size > 8
    return is_like and 0 <= local.size - variable.size < _WIDEST_ALIGNMENT
