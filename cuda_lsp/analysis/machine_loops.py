"""Sums up each loop of a function's machine code."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cuda_lsp.analysis import mix
from cuda_lsp.analysis.induction import CounterStep, counter_step
from cuda_lsp.analysis.ptx_facts import PtxFacts
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.loops import find_loops, loop_blocks
from cuda_lsp.isa.opcode import Flow, Space
from cuda_lsp.model.code import Chain, Loop

# What unrolling copies, and nothing adds or merges.
_WORK = frozenset({"STG", "STS", "FFMA", "DFMA", "HMMA", "IMMA"})
_ALIKE = 0.25  # the share of their lines that two loops must have in common
_COPIED = frozenset({"I2F", "I2FP", "MUFU"})


class _Body(NamedTuple):
    branch: int
    indexes: list[int]


def _bodies(function: MachineFunction, chains: Sequence[Chain]) -> Iterator[_Body]:
    """Two loops of the source can share a header, so the ways back to one are told apart by their lines."""
    for routine in function.routines:
        graph = routine.graph
        for loop in find_loops(graph):
            latches: dict[Chain, list[int]] = {}
            for latch in loop.latches:
                latches.setdefault(chains[graph.blocks[latch].span[-1]], []).append(latch)
            for alike in latches.values():
                spans = (graph.blocks[each].span for each in loop_blocks(graph, loop.header, alike))
                yield _Body(graph.blocks[max(alike)].span[-1], [index for span in spans for index in span])


def _closing_chains(bodies: Sequence[_Body], chains: Sequence[Chain], facts: PtxFacts) -> dict[int, Chain]:
    """ptxas can give a loop's branch a line of its body. The PTX loop with those lines has the true one."""
    found: dict[int, Chain] = {}
    for branch, indexes in sorted(bodies, key=lambda body: -len(body.indexes)):
        found[branch] = chains[branch]
        if all(closing != chains[branch] for closing, _ in facts.loops):
            own = {chains[index] for index in indexes}
            # A loop that ptxas makes itself, as for an atomic, lies inside the one that the PTX has.
            taken = {found[each.branch] for each in bodies if each.branch in found and branch in each.indexes}
            likeness = {
                closing: len(own & inside) / len(own | inside)
                for closing, inside in facts.loops
                if closing not in taken and chains[branch] in inside
            }
            if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= _ALIKE:
                found[branch] = best
    return found


def summarize_loops(
    function: MachineFunction,
    facts: PtxFacts,
    chains: Sequence[Chain],
    cost_of: Sequence[int],
    slow: Collection[int],
) -> Iterator[Loop]:
    instructions, bodies = function.instructions, sorted(_bodies(function, chains))
    closing = _closing_chains(bodies, chains, facts)
    around = Counter(index for body in bodies for index in body.indexes)
    branches = {body.branch for body in bodies if body.branch not in slow}
    for branch, indexes in bodies:
        own = [instructions[index] for index in indexes]
        mnemonics = Counter([each.mnemonic for each in own])
        names = Counter[str]()
        for mnemonic, number in mnemonics.items():
            names[mix.mix_name(mnemonic)] += number
        step = CounterStep()
        if instructions[branch].opcode.flow is Flow.BRANCH:
            step = counter_step(
                [instructions[index] for index in indexes if index < branch], instructions[branch]
            )
        usual = [instructions[at] for at in indexes if at not in slow and not instructions[at].never_runs]
        usual_mnemonics = Counter([each.mnemonic for each in usual])
        yield Loop(
            chain=closing[branch],
            costs=tuple(sorted({cost_of[index] for index in indexes})),
            mix=dict(names.most_common()),
            first=indexes[0],
            last=max(index for index in indexes if index not in slow or index == branch),
            depth=around[branch],
            inner_loops=len(branches.intersection(indexes) - {branch}),
            spills=sum(each.is_spill for each in own),
            has_call=any(index in function.calls and index not in slow for index in indexes),
            slow_path=sum(index in slow for index in indexes),
            is_slow_path=branch in slow,
            advance=step.advance,
            strides=step.strides,
            work=_work(function, indexes, chains),
            operations=sum(map(mix.operations, usual)),
            global_bytes=mix.bytes_loaded(usual_mnemonics, Space.GLOBAL),
            shared_bytes=mix.bytes_loaded(usual_mnemonics, Space.SHARED),
        )


def repeated(function: MachineFunction) -> set[int]:
    """The instructions on any cycle, even one with several entries, and in routines called there."""
    found: set[int] = set()
    for routine in function.routines:
        for block in routine.graph.on_cycles:
            found.update(routine.graph.blocks[block].span)
    while callees := {
        each for at, each in function.calls.items() if each and at in found and each.span[0] not in found
    }:
        found.update(index for each in callees for index in each.span)
    return found


def _work(function: MachineFunction, indexes: Sequence[int], chains: Sequence[Chain]) -> int:
    by_line = Counter(
        [(function.instructions[index].mnemonic.opcode.name, chains[index]) for index in indexes]
    )
    if any(name in _WORK for name, _ in by_line):
        return math.gcd(
            *(number for (name, _), number in by_line.items() if name in _WORK or name in _COPIED)
        )
    return sum(number for (name, _), number in by_line.items() if name in ("LDG", "LDS"))
