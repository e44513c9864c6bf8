"""Expressions other than calls."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._errors import CompileError
from .branches import choose, condition_of, truth
from .flow import assigned
from .operations import elementwise
from .operations.casts import operand
from .operations.ir import Value, describe
from .operations.printing import Part, Text, is_known, parts_of
from .operators import apply_operator, subscript
from .ranges import items_of
from .targets import assign
from .tracer import Tracer, handles, natively

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&",
    ast.BitOr: "|", ast.BitXor: "^", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.Is: "is", ast.IsNot: "is not", ast.In: "in",
    ast.NotIn: "not in",
}  # fmt: skip

_CONVERSIONS: dict[int, Callable[[object], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


@handles(ast.Constant)
def _constant(t: Tracer, node: ast.Constant) -> object:
    return node.value


@handles(ast.Name)
def _name(t: Tracer, node: ast.Name) -> object:
    return t.frame.read(node.id)


@handles(ast.NamedExpr)
def _named(t: Tracer, node: ast.NamedExpr) -> object:
    if t.frame.is_comprehension:
        raise CompileError(":= is not supported in a comprehension in a kernel")
    value = t.visit(node.value)
    assign(t, node.target, value)
    return value


@handles(ast.Subscript)
def _subscript(t: Tracer, node: ast.Subscript) -> object:
    return subscript(t, t.visit(node.value), t.visit(node.slice))


@handles(ast.Slice)
def _slice(t: Tracer, node: ast.Slice) -> slice:
    return slice(*(t.visit(part) if part else None for part in (node.lower, node.upper, node.step)))


def unpacked(t: Tracer, nodes: list[ast.expr]) -> list[object]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += t.at(node, items_of, t, t.visit(node.value))
        else:
            items.append(t.visit(node))
    return items


def mapping_of(t: Tracer, node: ast.expr) -> dict[Any, object]:
    value = t.visit(node)
    if not isinstance(value, dict):
        raise CompileError(f"** needs a dict, but got {describe(value)}")
    return value


@handles(ast.Tuple, ast.List, ast.Set)
def _sequence(t: Tracer, node: ast.Tuple | ast.List | ast.Set) -> object:
    items = unpacked(t, node.elts)
    if isinstance(node, ast.Set):
        return natively(frozenset, items)
    return tuple(items) if isinstance(node, ast.Tuple) else t.own(items)


@handles(ast.Dict)
def _dict(t: Tracer, node: ast.Dict) -> object:
    pairs: list[tuple[object, object]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        pairs += [(t.visit(key), t.visit(value))] if key else mapping_of(t, value).items()
    return t.own(natively(dict, pairs))


@handles(ast.BinOp)
def _binary(t: Tracer, node: ast.BinOp) -> object:
    return apply_operator(t, SYMBOLS[type(node.op)], t.visit(node.left), t.visit(node.right))


@handles(ast.UnaryOp)
def _unary(t: Tracer, node: ast.UnaryOp) -> object:
    if isinstance(node.op, ast.Not):
        return elementwise.invert(t.b, condition_of(t, node.operand))
    x = t.visit(node.operand)
    if isinstance(node.op, ast.UAdd):
        return operand(x)
    return (elementwise.negate if isinstance(node.op, ast.USub) else elementwise.invert)(t.b, x)


@handles(ast.Compare)
def _compare(t: Tracer, node: ast.Compare) -> object:
    def chain(left: object, at: int) -> object:
        right = t.visit(node.comparators[at])
        result = apply_operator(t, SYMBOLS[type(node.ops[at])], left, right)
        if at + 1 == len(node.ops):
            return result
        if isinstance(result, Value) and result.shape:
            return elementwise.binary(t.b, "&", result, chain(right, at + 1))
        return choose(t, truth(t, result), lambda: chain(right, at + 1), lambda: False)

    return chain(t.visit(node.left), 0)


@handles(ast.BoolOp)
def _boolean(t: Tracer, node: ast.BoolOp, as_condition: bool = False) -> object:
    is_and = isinstance(node.op, ast.And)

    def chain(at: int) -> object:
        part = node.values[at]
        value = condition_of(t, part) if as_condition else t.visit(part)
        if at + 1 == len(node.values):
            return value
        condition = t.at(part, truth, t, value)
        decided = (not is_and) if value is condition else value
        if is_and:
            return choose(t, condition, lambda: chain(at + 1), lambda: decided)
        return choose(t, condition, lambda: decided, lambda: chain(at + 1))

    return chain(0)


@handles(ast.IfExp)
def _conditional(t: Tracer, node: ast.IfExp) -> object:
    condition = condition_of(t, node.test)
    return choose(t, condition, lambda: t.visit(node.body), lambda: t.visit(node.orelse))


@handles(ast.JoinedStr)
def _string(t: Tracer, node: ast.JoinedStr) -> str | Text:
    parts: list[Part] = []
    for piece in node.values:
        parts += t.visit(piece) if isinstance(piece, ast.FormattedValue) else [t.visit(piece)]
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else Text(parts)


@handles(ast.FormattedValue)
def _formatted(t: Tracer, node: ast.FormattedValue) -> list[Part]:
    value = t.visit(node.value)
    if node.conversion in _CONVERSIONS and is_known(value):
        value = _CONVERSIONS[node.conversion](value)
    specification = t.visit(node.format_spec) if node.format_spec else ""
    if not isinstance(specification, str):
        raise CompileError("a format specification must be known at compile time")
    return parts_of(value, specification)


@handles(ast.ListComp, ast.GeneratorExp, ast.DictComp)
def _comprehension(t: Tracer, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> object:
    results: list[Any] = []

    def generate(at: int, iterable: object) -> None:
        generator = node.generators[at]
        for item in t.at(generator.iter, items_of, t, iterable):
            assign(t, generator.target, item)
            if not all(_known_condition(t, test) for test in generator.ifs):
                continue
            if at + 1 < len(node.generators):
                generate(at + 1, t.visit(node.generators[at + 1].iter))
            elif isinstance(node, ast.DictComp):
                results.append((t.visit(node.key), t.visit(node.value)))
            else:
                results.append(t.visit(node.elt))

    outer, first = t.frame, t.visit(node.generators[0].iter)
    targets = assigned(*(generator.target for generator in node.generators))
    t.frame = replace(
        outer,
        locals=targets,
        enclosing=outer.read,
        variables={},
        assignments={},
        is_comprehension=True,
    )
    try:
        generate(0, first)
    finally:
        t.frame = outer
    return t.own(natively(dict, results) if isinstance(node, ast.DictComp) else results)


def _known_condition(t: Tracer, node: ast.expr) -> bool:
    condition = condition_of(t, node)
    if isinstance(condition, Value):
        raise t.frame.file.error("a comprehension's condition must be known at compile time", node)
    return condition
