"""The `<<<>>>` launches of a unit, read after preprocessing so that macros and conditionals are settled."""

import re
from collections.abc import Callable
from functools import cached_property

from tree_sitter import Node

from cuda_lsp.model.binary import Launch, Place
from cuda_lsp.syntax.constants import Evaluator, Value, parse, text_of, walk
from cuda_lsp.syntax.declarations import Declaration
from cuda_lsp.syntax.preprocessed import OwnCode

_MAX_CHAIN = 4  # of constants that rest on each other; each can be deep itself
_CONSTANT = re.compile(r"\b(?:const|constexpr|enum)\b")


def find_launches(code: OwnCode, differs_on_host: Callable[[Place], bool]) -> tuple[Launch, ...]:
    """`differs_on_host` tells lines that the host pass may read otherwise than the device pass did."""
    if "<<<" not in code.text:
        return ()
    return tuple(_Reader(code, differs_on_host).launches())


class _Reader:
    def __init__(self, code: OwnCode, differs_on_host: Callable[[Place], bool]) -> None:
        self._code, self._differs_on_host = code, differs_on_host
        self._constants: dict[str, Value | None] = {}
        self._pending: list[str] = []

    def launches(self) -> list[Launch]:
        launches = []
        for found in self._code.declarations:
            if self._code.masked.find("<<<", found.start, found.end) >= 0:
                root = parse(self._text(found))
                evaluator = Evaluator(root, self._constant)
                configurations = [node for node in walk(root) if node.type == "kernel_call_syntax"]
                launches += [self._launch(found, evaluator, node) for node in configurations]
        return launches

    def _launch(self, found: Declaration, evaluator: Evaluator, configuration: Node) -> Launch:
        callee = configuration.prev_named_sibling
        while callee and callee.type in ("qualified_identifier", "parenthesized_expression"):
            callee = callee.named_children[-1]
        arguments: list[Node] = []
        if callee and callee.type == "template_function":
            callee, arguments = callee.named_children[0], callee.named_children[-1].named_children
        _, block, smem = [*configuration.named_children, None, None][:3]
        evaluator.used = [configuration]
        dims = evaluator.dims(block)
        dynamic_smem = evaluator.integer(smem) if smem else 0
        # After a syntax error the tree can hide an assignment or a declaration.
        certain = not any(self._is_doubtful(found, node) for node in evaluator.used)
        spelled = [text_of(argument) for argument in arguments]
        return Launch(
            place=self._code.place_at(found.start + (callee or configuration).start_byte),
            kernel=text_of(callee),
            arguments=tuple(
                text if re.fullmatch(r"\d+|true|false|float|double|int", text) else None for text in spelled
            ),
            block=dims if certain else None,
            block_argument=spelled.index(text_of(block)) if text_of(block) in spelled else None,
            dynamic_smem=dynamic_smem if certain or not smem else None,
            may_opt_in=self._may_opt_in,
        )

    @cached_property
    def _may_opt_in(self) -> bool:
        return "SetAttribute" in self._code.text

    def _is_doubtful(self, found: Declaration, node: Node) -> bool:
        first = self._code.place_at(found.start + node.start_byte)
        lines = range(first.line, first.line + node.end_point.row - node.start_point.row + 1)
        return node.has_error or any(self._differs_on_host(Place(first.file, line)) for line in lines)

    def _constant(self, name: str) -> Value | None:
        """A constant of a namespace, if nothing else outside a function has its name."""
        if name not in self._constants and len(self._pending) < _MAX_CHAIN:
            self._constants[name] = None
            pattern = re.compile(rf"\b{re.escape(name)}\s*[=({{;,]")
            found = [
                each
                for each in self._variables.get(name, [])
                if pattern.search(self._text(each)) and (each.in_class or self._declares(each, name))
            ]
            if len(found) == 1 and not found[0].in_class and _CONSTANT.search(self._text(found[0])):
                evaluator = Evaluator(parse(self._text(found[0])), self._constant)
                self._pending.append(name)
                value = evaluator.declared(name)
                self._pending.pop()
                if not any(self._is_doubtful(found[0], node) for node in evaluator.used):
                    self._constants[name] = value
        return self._constants.get(name)

    def _declares(self, found: Declaration, name: str) -> bool:
        """Whether the name stands here outside every initializer."""
        return bool(re.search(rf"\b{re.escape(name)}\b", re.sub(r"=[^,;}]*", "", self._text(found))))

    @cached_property
    def _variables(self) -> dict[str, list[Declaration]]:
        """By each word in them."""
        prototype = re.compile(r"[^=]*\w\s*\((?:\s*|[^=]*\w[\s*&]+\w[^=]*)\)\s*;", re.S)
        found: dict[str, list[Declaration]] = {}
        for each in self._code.declarations:
            if not each.name and not prototype.fullmatch(self._text(each)):
                for word in set(re.findall(r"\w+", self._text(each))):
                    found.setdefault(word, []).append(each)
        return found

    def _text(self, found: Declaration) -> str:
        return self._code.masked[found.start : found.end]
