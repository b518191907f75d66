"""Evaluates integer expressions in preprocessed host code, but only where the value is certain."""

import operator
import re
from collections.abc import Callable, Iterator

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

Dims = tuple[int, int, int]
Value = int | Dims

_LANGUAGE = Language(tree_sitter_cuda.language())
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda value, bits: value << min(bits, 32),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
}
_WIDE_INTEGER = re.compile(
    r"(?:std::)?(?:(?:unsigned|signed|long|int) ?)+|(?:std::)?(?:size_t|u?int(?:32|64)_t)|uint"
)
_SIZES = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "unsigned int": 4, "float": 4, "double": 8}
_SIZES |= {"long long": 8, "half": 2, "__half": 2, "float2": 8, "float4": 16, "int2": 8, "int4": 16}
_SIZES |= {f"{sign}int{bits}_t": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}
_SCOPES = {"compound_statement", "for_statement", "for_range_loop", "if_statement", "while_statement"}
_SCOPES |= {"switch_statement", "lambda_expression", "function_definition", "template_declaration"}
_LIMIT = 2**31  # below this, every integer type computes alike
_MAX_DEPTH = 60


def parse(code: str) -> Node:
    return Parser(_LANGUAGE).parse(code.encode("ascii", "replace")).root_node


def text_of(node: Node | None) -> str:
    return " ".join(node.text.decode().split()) if node and node.text else ""


def walk(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.named_children)


class Evaluator:
    """`outer` gives the value of a name that `root` does not declare. `used` collects what was read."""

    def __init__(self, root: Node, outer: Callable[[str], Value | None]) -> None:
        self.used: list[Node] = []
        self._outer = outer
        self._depth = 0
        self._names: dict[str, list[Node]] = {}
        for node in walk(root):
            if node.type == "identifier":
                self._names.setdefault(text_of(node), []).append(node)

    def integer(self, node: Node | None) -> int | None:
        value = self.value(node)
        return value if isinstance(value, int) else None

    def dims(self, node: Node | None) -> Dims | None:
        value = self.value(node)
        return (value, 1, 1) if isinstance(value, int) else value

    def value(self, node: Node | None) -> Value | None:
        if node is None or node.has_error or self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        value = self._evaluate(node)
        self._depth -= 1
        return None if isinstance(value, int) and not 0 <= value < _LIMIT else value

    def declared(self, name: str) -> Value | None:
        """The value of a constant that `root` itself declares."""
        binders = [node for node in self._names.get(name, []) if _binds(node)]
        return self._initial(binders[0]) if len(binders) == 1 else None

    def _evaluate(self, node: Node) -> Value | None:
        field = node.child_by_field_name
        match node.type:
            case "number_literal":
                digits = re.fullmatch(r"(0[xX][\da-fA-F]+|[1-9]\d*|0)[uUlL]*", text_of(node).replace("'", ""))
                return int(digits[1], 0) if digits else None
            case "parenthesized_expression":
                return self.value(node.named_children[0])
            case "binary_expression":
                symbol = text_of(field("operator"))
                left, right = self.integer(field("left")), self.integer(field("right"))
                if (
                    symbol not in _OPERATORS
                    or left is None
                    or right is None
                    or (symbol in "/%" and not right)
                ):
                    return None
                return _OPERATORS[symbol](left, right)
            case "sizeof_expression":
                return _SIZES.get(text_of(node).removeprefix("sizeof").strip("() "))
            case "cast_expression":
                return self._construct(text_of(field("type")), field("value"))
            case "call_expression":
                kind = re.sub(r"static_cast ?<(.*)>", r"\1", text_of(field("function")))
                return self._construct(kind, field("arguments"))
            case "compound_literal_expression":
                return self._construct(text_of(field("type")), field("value"))
            case "field_expression":
                dims, axis = self.value(field("argument")), text_of(field("field"))
                return (
                    dims["xyz".index(axis)] if isinstance(dims, tuple) and axis in ("x", "y", "z") else None
                )
            case "identifier":
                return self._variable(node)
        return None

    def _construct(self, kind: str, value: Node | None) -> Value | None:
        if value is None:
            return None
        parts = value.named_children if value.type in ("argument_list", "initializer_list") else [value]
        if kind == "dim3" and len(parts) in (2, 3):
            x, y, z = [*map(self.integer, parts), 1][:3]
            return None if x is None or y is None or z is None else (x, y, z)
        if len(parts) != 1:
            return None
        if kind == "dim3":
            return self.dims(parts[0])
        if kind == "auto":
            return self.value(parts[0])
        return self.integer(parts[0]) if _WIDE_INTEGER.fullmatch(kind) else None

    def _variable(self, use: Node) -> Value | None:
        name = text_of(use)
        occurrences = self._names[name]
        visible = [
            node
            for node in occurrences
            if node.start_byte < use.start_byte and _binds(node) and _scope(node).end_byte >= use.end_byte
        ]
        if not visible:
            return self._outer(name)
        binder = visible[-1]
        if not _is_constant(binder):
            end = _scope(binder).end_byte
            later = [node for node in occurrences if binder.start_byte < node.start_byte < end]
            if not all(map(_is_read, later)):
                return None
        return self._initial(binder)

    def _initial(self, binder: Node) -> Value | None:
        holder = binder.parent
        if holder is None or holder.parent is None:
            return None
        self.used.append(holder)
        if holder.type == "enumerator":
            return self.integer(holder.child_by_field_name("value"))
        if holder.parent.type != "declaration":
            return None
        kind = text_of(holder.parent.child_by_field_name("type"))
        if holder.type == "function_declarator":  # `dim3 block(SIZE, SIZE);` reads as a prototype
            return self._construct_from_names(kind, binder, holder)
        value = holder.child_by_field_name("value") if holder.type == "init_declarator" else None
        return self._construct(kind, value)

    def _construct_from_names(self, kind: str, binder: Node, holder: Node) -> Dims | None:
        names = text_of(holder.child_by_field_name("parameters")).strip("()").replace(" ", "").split(",")
        values = []
        for name in names:
            local = [node for node in self._names.get(name, []) if _binds(node)]
            certain = len(local) == 1 and local[0].start_byte < binder.start_byte and _is_constant(local[0])
            values.append(self.declared(name) if certain else None if local else self._outer(name))
        x, y, z = [*values, 1, 1][:3]
        if kind == "dim3" and isinstance(x, int) and isinstance(y, int) and isinstance(z, int):
            return x, y, z
        return None


def _binds(name: Node) -> bool:
    parent = name.parent
    if parent is None:
        return False
    if parent.type in ("reference_declarator", "structured_binding_declarator", "lambda_capture_initializer"):
        return True
    field = "name" if parent.type == "enumerator" else "declarator"
    return name in parent.children_by_field_name(field)


def _scope(node: Node) -> Node:
    while node.parent and node.type not in _SCOPES:
        node = node.parent
    return node


def _is_constant(binder: Node) -> bool:
    declaration = binder.parent and binder.parent.parent
    words = {text_of(child) for child in declaration.children} if declaration else set()
    return bool(words & {"const", "constexpr"}) or (
        binder.parent is not None and binder.parent.type == "enumerator"
    )


def _is_read(node: Node) -> bool:
    """Whether this use certainly leaves the variable as it is."""
    while node.parent and node.parent.type in ("parenthesized_expression", "field_expression"):
        node = node.parent
    parent = node.parent
    if parent is None:
        return False
    if parent.type == "binary_expression":
        return text_of(parent.child_by_field_name("operator")) != ">>" or parent.children[0] == node
    owner = parent.parent
    if parent.type in ("argument_list", "initializer_list") and owner and owner.parent:
        callee = owner.child_by_field_name("function") or owner.parent.child_by_field_name("type")
        is_launch = any(child.type == "kernel_call_syntax" for child in owner.children)
        return is_launch or text_of(callee) in ("dim3", "printf")
    if parent.type == "init_declarator":
        return parent.children[0].type == "identifier"
    return parent.type == "kernel_call_syntax"
