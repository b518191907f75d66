"""`expect no-spill, regs<=168`: reading such terms, holding kernels to them, and writing them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import main_loop
from cuda_lsp.analysis.memory_model import Unknown
from cuda_lsp.ide.access_text import cost_text
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.lookup import is_named
from cuda_lsp.ide.stated_blocks import BLOCK_USAGE, parse_block
from cuda_lsp.ide.types import count
from cuda_lsp.isa.opcode import Space
from cuda_lsp.isa.table import OPCODES
from cuda_lsp.model.binary import LinkEffect
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.settings import ExpectRule
from cuda_lsp.syntax.annotations import Annotation
from cuda_lsp.syntax.names import short_name

NOT_ABOVE_A_KERNEL = "This expectation is not above a kernel."
_USAGE = (
    "Use no-spill, no-loop-spill, regs<=N, smem<=N, stack<=N, occupancy>=N, loop<=N, loop.OPCODE<=N, "
    "coalesced, sectors<=Nx, no-conflict or conflict<=N, "
    "with commas between."
)
_NO_CODE = "has no machine code that nvdisasm can read"
_COALESCED = 1.25  # five sectors for four, as from a start in mid-sector
_SIZE = r"\s*<=\s*(\d{1,18})\s*(KB?|B)?"


class Breach(Struct, frozen=True):
    line: int
    message: str


class _Term(Struct, frozen=True):
    pattern: str
    problem: Callable[[Instance, re.Match[str]], str | None]  # a figure that is not known is one too
    open_to_linking: set[LinkEffect]
    needs_code: bool = False
    needs_launch: bool = False


class Readiness(Struct, frozen=True):
    """A gate judges every term. The editor leaves out those whose facts are still to come."""

    has_code: bool = True
    waits_for_launches: bool = False

    def allows(self, term: _Term, instance: Instance) -> bool:
        is_waiting = self.waits_for_launches and term.needs_launch and instance.awaits_launches
        return not is_waiting and (self.has_code or not term.needs_code)


_FINAL = Readiness()


def breaches(analysis: FileAnalysis, ready: Readiness = _FINAL) -> Iterator[Breach]:
    for annotation in analysis.annotations:
        for message in _annotation_problems(analysis, annotation, ready):
            yield Breach(annotation.line, message)
    for rule in analysis.policy.expectations:
        for group in analysis.groups:
            yield from (Breach(group.line, each) for each in rule_problems(rule, group.everywhere, ready))


def rule_problems(
    rule: ExpectRule, instances: Iterable[Instance], ready: Readiness = _FINAL
) -> Iterator[str]:
    if named := [each for each in instances if is_named(each.function.symbol, rule.kernel)]:
        yield from (f"{message} (from {rule.source})" for message in _problems(rule.expect, named, ready))


def held_instances(analysis: FileAnalysis, annotation: Annotation) -> list[Instance]:
    """Those that an `expect` comment stands above."""
    function = annotation.function
    lines = range(function.first_line, function.line + 1) if function else (annotation.target,)
    groups = filter(None, map(analysis.group_by_line.get, lines))
    return [each for group in groups for each in group.everywhere]


def mended_terms(terms: str, instances: Sequence[Instance]) -> str:
    """Those that hold stay. A broken one gets today's figure, or goes."""

    def name(term: str) -> str:
        return re.split("[<>]", term.replace("loop-spill", "spill"))[0].strip().lower().removesuffix("s")

    current = {name(each): each for each in current_terms(instances).split(", ")}
    written = (each.strip() for each in terms.split(","))
    mended = (current.get(name(each)) if any(_problems(each, instances)) else each for each in written)
    return ", ".join(dict.fromkeys(filter(None, mended)))


def current_terms(instances: Sequence[Instance]) -> str:
    """The tightest terms that all of them meet."""
    terms = ["no-spill", f"regs<={max(each.registers for each in instances)}"]
    if any(each.spill for each in instances):
        terms.insert(0, "no-loop-spill")
    percents = [each.launch_occupancy.occupancy.percent for each in instances if each.launch_occupancy]
    terms += [f"occupancy>={round(min(percents))}"] if percents else []
    sizes = {"smem": max(each.smem for each in instances), "stack": max(each.stack for each in instances)}
    terms += (f"{name}<={size}" for name, size in sizes.items() if size)
    return ", ".join(term for term in terms if not any(_problems(term, instances)))


def _annotation_problems(analysis: FileAnalysis, annotation: Annotation, ready: Readiness) -> Iterator[str]:
    if annotation.verb == "allow":
        codes = annotation.codes or [""]
        if unknown := [code for code in codes if code not in DiagnosticCode]:
            yield f"Cannot allow '{unknown[0]}'. The codes are {', '.join(DiagnosticCode)}."
    elif annotation.verb == "block":
        if parse_block(annotation.text) is None:
            yield f"Cannot read the block '{annotation.text}'. {BLOCK_USAGE}"
    elif annotation.verb != "expect":
        yield f"Unknown instruction '{annotation.verb}'. Use expect, allow or block."
    else:
        function, instances = annotation.function, held_instances(analysis, annotation)
        # A kernel can be missing from this unit: a template, or one that the preprocessor leaves out.
        may_be_kernel = function and (function.is_kernel or (function.is_template and not function.is_device))
        if not (instances or may_be_kernel):
            yield NOT_ABOVE_A_KERNEL
        yield from _problems(annotation.text, instances, ready)


def _problems(terms: str, instances: Sequence[Instance], ready: Readiness = _FINAL) -> Iterator[str]:
    for text in (each.strip() for each in terms.split(",")):
        read = ((term, found) for term in _TERMS if (found := re.fullmatch(term.pattern, text, re.I)))
        if (reading := next(read, None)) is None:
            yield f"Cannot read the expectation '{text}'. {_USAGE}"
            continue
        term, found = reading
        judged = (each for each in instances if ready.allows(term, each))
        problems = ((each, term.problem(each, found) or _linking_problem(each, term)) for each in judged)
        if broken := [(each, problem) for each, problem in problems if problem]:
            (instance, problem), others = broken[0], len(broken) - 1
            more = f", and {others} more" if others else ""
            name, arch = short_name(instance.name), instance.binary.arch
            yield f"Expected {text}, but {name} {problem} on {arch}{more}."


def _linking_problem(instance: Instance, term: _Term) -> str | None:
    figures = " and ".join(sorted(term.open_to_linking & instance.function.link_effects))
    if not instance.function.is_before_linking:
        return figures and "gets other machine code from -dlto, which is not analysed"
    return figures and f"is not linked yet, and linking can raise its {figures}"


def _spills(instance: Instance, _: re.Match[str]) -> str | None:
    if instance.spill:
        return f"spills {instance.spill} B"
    if not instance.function.has_known_spills:
        return "has a stack, and its built file does not tell whether spills are in it"
    costs = instance.function.code.costs if instance.function.code else ()
    return "spills to shared memory" if any(Tag.SPILL_TO_SHARED in cost.counts for cost in costs) else None


def _spills_in_a_loop(instance: Instance, limit: re.Match[str]) -> str | None:
    function, code = instance.function, instance.function.code
    if not _spills(instance, limit):
        return None if code else _NO_CODE
    if code is None:
        return _NO_CODE
    if looped := sum(cost.counts.get(Tag.SPILL_IN_LOOP, 0) for cost in code.costs):
        return f"has {count(looped, 'spill')} inside a loop"
    every = [function.resources, *(each.resources for each in function.assembled.callees)]
    unmarked = sum(each.spill_stores + each.spill_loads for each in every) > sum(
        each.marked_spill_bytes for each in code.routines
    )
    is_apart = len(code.routines) < len(every)  # a callee whose loops are not in this code
    is_doubtful = not (code.has_known_flow and function.has_known_spills) or (
        unmarked and (code.loops or is_apart)
    )
    return "spills where it cannot be told whether that is inside a loop" if is_doubtful else None


def _main_loop(instance: Instance, limit: re.Match[str]) -> str | None:
    if instance.function.code is None:
        return _NO_CODE
    if (loop := main_loop(instance.function)) is None:
        return "has no loop"
    name = (limit[1] or "").upper()
    if name and name.partition(".")[0] not in OPCODES:
        return f"cannot be held to {name}, which is no opcode,"
    found = sum(n for each, n in loop.mix.items() if not name or f"{each}.".upper().startswith(f"{name}."))
    holds = found <= int(limit[3]) if limit[2] == "<" else found >= int(limit[3])
    return None if holds else f"has {found} {name or 'instructions'} in a pass of its main loop"


def _accesses(space: Space, instance: Instance, limit: re.Match[str]) -> str | None:
    """A generic address may be in either space."""
    if instance.function.code is None:
        return _NO_CODE
    own = [each for each in instance.accesses if each.space in (space, Space.GENERIC)]
    most = float(limit[1]) if limit[1] else 1 if space is Space.SHARED else _COALESCED
    if (worst := max(own, key=lambda each: each.ratio, default=None)) and worst.ratio > most + 1e-6:
        return f"has an access with {cost_text(worst)}"
    if len(instance.function.code.routines) <= len(instance.function.assembled.callees):
        return "calls a function whose accesses are not known"
    unknown = next((each.unknown for each in own if each.unknown not in (None, Unknown.NOT_REACHED)), None)
    return unknown and f"has an access that is not known ({unknown})"


def _registers(instance: Instance, limit: re.Match[str]) -> str | None:
    return f"uses {instance.registers} registers" if instance.registers > int(limit[1]) else None


def _smem(instance: Instance, limit: re.Match[str]) -> str | None:
    return f"uses {instance.smem} B of smem" if instance.smem > _bytes(limit) else None


def _stack(instance: Instance, limit: re.Match[str]) -> str | None:
    if instance.stack > _bytes(limit):
        return f"uses {instance.stack} B of stack"
    return None if instance.function.has_bounded_stack else "has a stack whose size is decided at run time"


def _occupancy(instance: Instance, limit: re.Match[str]) -> str | None:
    if (known := instance.launch_occupancy) is None:
        return "has no known occupancy (it needs __launch_bounds__ or a constant launch)"
    percent = known.occupancy.percent
    if max(percent, round(percent)) < float(limit[1]):  # a hint shows it rounded, and that figure holds too
        return f"reaches {known.text}"
    return (
        "has no known occupancy (its dynamic shared memory is no constant)" if known.is_upper_bound else None
    )


def _bytes(limit: re.Match[str]) -> int:
    return int(limit[1]) * (1024 if (limit[2] or "").upper().startswith("K") else 1)


_TERMS = (
    _Term("no-spills?", _spills, {LinkEffect.SPILLS}),
    _Term("no-loop-spills?", _spills_in_a_loop, {LinkEffect.SPILLS, LinkEffect.CODE}, needs_code=True),
    _Term(
        r"loop(?:\.([\w.]+))?\s*([<>])=\s*(\d{1,18})",
        _main_loop,
        {LinkEffect.SPILLS, LinkEffect.CODE},
        needs_code=True,
    ),
    _Term(
        r"coalesced|sectors\s*<=\s*(\d+(?:\.\d+)?)x",
        partial(_accesses, Space.GLOBAL),
        {LinkEffect.SPILLS, LinkEffect.CODE},
        needs_code=True,
        needs_launch=True,
    ),
    _Term(
        r"no-conflicts?|conflicts?\s*<=\s*(\d+(?:\.\d+)?)",
        partial(_accesses, Space.SHARED),
        {LinkEffect.SPILLS, LinkEffect.CODE},
        needs_code=True,
        needs_launch=True,
    ),
    _Term(r"regs\s*<=\s*(\d{1,18})", _registers, {LinkEffect.REGISTERS}),
    _Term(f"smem{_SIZE}", _smem, {LinkEffect.SHARED_MEMORY}),
    _Term(f"stack{_SIZE}", _stack, {LinkEffect.STACK}),
    _Term(
        r"occupancy\s*>=\s*(\d+(?:\.\d+)?)%?",
        _occupancy,
        {LinkEffect.REGISTERS, LinkEffect.SHARED_MEMORY},
        needs_launch=True,
    ),
)
