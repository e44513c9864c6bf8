"""Finding the syntax tree of a Python function, and checking that it is the code in memory."""

from __future__ import annotations

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from .._errors import CompileError
from .operations.ir import quote

Definition = ast.FunctionDef | ast.Lambda
Node = ast.stmt | ast.expr

_Span = tuple[tuple[int, int], tuple[int, int]]

# Instructions that depend on what else was compiled in the same unit, as in a notebook.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "RESUME", "PRECALL", "CACHE", "NOT_TAKEN"}
_RENAMED = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_CHECK": "LOAD_FAST"}


class SourceFile:
    """One version of a file's text, parsed and compiled."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.lines = text.split("\n")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, name)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            self.codes = list(_nested(compile(tree, name, "exec", flags, dont_inherit=True)))
        self.definitions = [node for node in ast.walk(tree) if isinstance(node, Definition)]
        self._quoted = quote(name)
        self._locations: dict[Node, str] = {}

    def place(self, node: Node) -> tuple[int, int, int]:
        """The line of `node`, and its columns on that line, in characters from 1."""
        line = self.lines[node.lineno - 1].rstrip().encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return node.lineno, len(line[: node.col_offset].decode()) + 1, len(line[:end].decode()) + 1

    def location(self, node: Node) -> str:
        if node not in self._locations:
            line, start, end = self.place(node)
            self._locations[node] = f"loc({self._quoted}:{line}:{start} to :{end})"
        return self._locations[node]

    def error(self, message: str, node: Node) -> CompileError:
        return CompileError(message, self.name, *self.place(node))

    def find(self, code: CodeType) -> Definition | None:
        """The definition that compiles to `code`, even if it has moved within the file."""
        candidates = [c for c in self.codes if c.co_name == code.co_name]
        for candidate in sorted(candidates, key=lambda c: (c != code, _distance(c, code))):
            node = self._definition(candidate)
            if node and (candidate == code or _agrees(code, candidate, node)):
                return node
        return None

    def _definition(self, code: CodeType) -> Definition | None:
        nodes = [
            node
            for node in self.definitions
            if _first_line(node) == code.co_firstlineno
            and getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(nodes) <= 1:
            return nodes[0] if nodes else None
        # Of several lambdas on a line, it is the innermost whose body holds all the instructions.
        spans = [span for _, span in _located(code, 0)]
        bodies = {node: _span(node.body, 0) for node in nodes if isinstance(node, ast.Lambda)}
        holders = [
            node
            for node, body in bodies.items()
            if any(_within(s, body) for s in spans)
            and all(_within(s, body) or s == _span(node, 0) for s in spans)
        ]
        return max(holders, key=lambda node: node.col_offset, default=None)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _distance(x: CodeType, y: CodeType) -> int:
    return abs(x.co_firstlineno - y.co_firstlineno)


def _first_line(node: Definition) -> int:
    return min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))


def _span(node: Node, base: int) -> _Span:
    end = ((node.end_lineno or 0) - base, node.end_col_offset or 0)
    return (node.lineno - base, node.col_offset), end


def _within(inner: _Span, outer: _Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _located(code: CodeType, base: int) -> Iterator[tuple[dis.Instruction, _Span]]:
    for instruction in dis.get_instructions(code):
        line, end_line, column, end_column = instruction.positions or (None,) * 4
        if line and end_line and end_column and instruction.opname not in _INCIDENTAL:
            yield instruction, ((line - base, column or 0), (end_line - base, end_column))


def _meaning(instruction: dis.Instruction) -> tuple[str, str]:
    if instruction.opcode in dis.hasjrel:
        return "jump", ""
    argument = instruction.argval
    if isinstance(argument, CodeType):
        argument = argument.co_name
    elif isinstance(argument, frozenset):
        argument = sorted(map(repr, argument))
    return _RENAMED.get(instruction.opname, instruction.opname), repr(argument)


def _agrees(code: CodeType, candidate: CodeType, node: Definition) -> bool:
    """Whether two unequal code objects have the same instructions at the same relative places."""
    # Test runners rewrite asserts, so of those only the names and constants can be compared.
    rewritten = any("@" in name for c in _nested(code) for name in c.co_names + c.co_varnames)
    statements = [n for n in ast.walk(node) if isinstance(n, ast.Assert)] if rewritten else []
    asserts = [_span(statement, candidate.co_firstlineno) for statement in statements]
    # The rewriting also stops constants from folding, so only those written as such count.
    nodes = [n for statement in statements for n in ast.walk(statement)]
    numbers = {repr(n.value) for n in nodes if isinstance(n, ast.Constant)}

    def summary(root: CodeType) -> tuple[set[object], set[str]]:
        exact: set[object] = {root.co_varnames[: root.co_argcount + root.co_kwonlyargcount]}
        loose = set()
        for part in _nested(root):
            for instruction, span in _located(part, root.co_firstlineno):
                name, argument = _meaning(instruction)
                if not any(_within(span, statement) for statement in asserts):
                    exact.add((span, name, argument))
                elif name in ("LOAD_GLOBAL", "LOAD_ATTR", "COMPARE_OP") or (
                    name == "LOAD_CONST" and argument in numbers and argument[0].isdigit()
                ):
                    loose.add(argument)
        return exact, loose

    (actual, actual_loose), (expected, expected_loose) = summary(code), summary(candidate)
    return any(_located(code, 0)) and actual == expected and expected_loose <= actual_loose


@lru_cache(maxsize=64)
def _parse(name: str, text: str) -> SourceFile | None:
    try:
        return SourceFile(name, text)
    except (SyntaxError, ValueError):
        return None


def _texts(function: FunctionType) -> Iterator[str]:
    name = function.__code__.co_filename
    yield "".join(linecache.getlines(name, function.__globals__))
    linecache.checkcache(name)
    yield "".join(linecache.getlines(name, function.__globals__))
    if name == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


_FOUND: dict[tuple[CodeType, str], tuple[SourceFile, Definition]] = {}
_FOUND_LIMIT = 4096


def find_definition(function: FunctionType) -> tuple[SourceFile, Definition]:
    code = function.__code__
    key = (code, code.co_filename)
    if found := _FOUND.get(key):
        return found
    readable = False
    for text in filter(None, _texts(function)):
        readable = True
        file = _parse(code.co_filename, text)
        if file and (node := file.find(code)):
            if len(_FOUND) >= _FOUND_LIMIT:
                _FOUND.clear()
            _FOUND[key] = file, node
            return file, node
    if readable:
        message = (
            f"the source of {code.co_name} has changed since Python loaded it\n"
            "reload its module, or restart the program"
        )
    else:
        message = (
            f"cannot read the source of {code.co_name}\n"
            "define kernels and their helpers in a file or a notebook cell"
        )
    raise CompileError(message, code.co_filename, code.co_firstlineno)
