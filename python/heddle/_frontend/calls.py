"""Calls: which are compiled, which are inlined, and which Python evaluates at compile time."""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import math
import os
import sys
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _language as hd
from .._advice import KEYWORDS, for_name
from .._errors import CompileError
from .aliases import changed_variable
from .expressions import mapping_of, unpacked
from .frames import Function, Variables
from .inlining import bind, from_python, inline
from .intrinsics import LANGUAGE, PYTHON, RUN_TIME_FORMS, Implementation
from .operations import scans, slopes
from .operations.casts import unboxed
from .operations.ir import RunTime, describe
from .operations.printing import is_known
from .operators import Method, attribute
from .ranges import items_of
from .tracer import Tracer, handles, natively

# What these compute depends on their arguments alone, so a trace may keep the result.
_PURE_MODULES = {"math", "_operator", "itertools", "fractions", "numpy", "ml_dtypes"}
_PURE_BUILTINS = {"abs", "bin", "chr", "format", "frozenset", "hex", "issubclass", "ord", "repr"}
_PURE_BUILTINS |= {"round", "set", "sorted", "str", "type"}
_PURE_RECEIVERS = (int, float, str, bytes, range, frozenset, np.ndarray, np.generic)
_READERS = {"copy", "count", "get", "index", "items", "keys", "values"}

_signature = functools.cache(inspect.signature)


@handles(ast.Attribute)
def _attribute(t: Tracer, node: ast.Attribute) -> object:
    holder = t.visit(node.value)
    declared = getattr(type(holder), node.attr, None)
    # Only the kernel can compute with a tuple's run-time fields.
    if isinstance(holder, tuple) and isinstance(declared, property) and not is_known(holder):
        return call(t, declared.fget, [holder], {})
    return attribute(t, holder, node.attr)


@handles(ast.Call)
def _call(t: Tracer, node: ast.Call) -> object:
    t.prepare_change(changed_variable(node))
    function, arguments = t.visit(node.func), unpacked(t, node.args)
    keywords: Variables = {}
    for keyword in node.keywords:
        given = (
            {keyword.arg: t.visit(keyword.value)} if keyword.arg else mapping_of(t, keyword.value)
        )
        if repeated := keywords.keys() & given.keys():
            raise CompileError(f"the argument {min(repeated)} is given twice")
        keywords |= given
    try:
        return call(t, function, arguments, keywords)
    except CompileError as error:
        if error.file and _is_standard(error.file) and not _is_standard(t.frame.file.name):
            raise _cannot_call(ast.unparse(node.func)) from None
        if error.file and error.message.count("\ncalled from ") < 8:
            error.message += f"\ncalled from {t.frame.file.name}:{node.lineno}"
        raise


def _is_standard(file: str) -> bool:
    """Whether a file is of Python's own library, whose lines would tell the user nothing."""
    top = file.removeprefix(os.path.dirname(inspect.__file__) + os.sep).partition(os.sep)[0]
    is_inside = os.path.isabs(file) and top.removesuffix(".py") in sys.stdlib_module_names
    return is_inside or file.startswith("<frozen ")


def _cannot_call(name: str, advice: str = "") -> CompileError:
    advice = advice or "\ncall it outside, and pass its result as an argument"
    return CompileError(f"cannot call {name} in a kernel{advice}")


def _name(function: object) -> str:
    name = getattr(function, "__name__", None) or describe(function)
    for prefix, module in (("np", np), ("math", math)):
        if vars(module).get(name) is function:
            return f"{prefix}.{name}"
    return f"hd.{name}" if getattr(function, "__module__", "") == "heddle._language" else name


def _invoke(
    name: str,
    implementation: Implementation,
    hidden: int,
    arguments: list[object],
    keywords: Variables,
) -> object:
    """The first `hidden` arguments are not the user's."""
    signature = _signature(implementation)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        shown = [p.replace(annotation=p.empty) for p in signature.parameters.values()][hidden:]
        message = f"cannot call {name}{inspect.Signature(shown)}: {error}"
        for keyword in keywords:
            if KEYWORDS.get(keyword) in signature.parameters:
                message += f"\nuse {KEYWORDS[keyword]}= for {keyword}="
        raise CompileError(message) from None
    return implementation(*arguments, **keywords)


def call(t: Tracer, function: Any, arguments: list[object], keywords: Variables) -> Any:
    if isinstance(function, Method):
        given = [t.b, function.receiver, *arguments]
        return _invoke(function.name, function.implementation, 2, given, keywords)
    if isinstance(function, Function):
        return inline(t, function, bind(t, function, arguments, keywords))
    if isinstance(function, RunTime) or not callable(function):
        raise CompileError(f"cannot call {describe(function)}")
    known = is_known([arguments, keywords])
    if isinstance(function, FunctionType | BuiltinMethodType | type):
        implementation = LANGUAGE.get(function) or (None if known else RUN_TIME_FORMS.get(function))
        if implementation:
            return _invoke(_name(function), implementation, 1, [t.b, *arguments], keywords)
        if implementation := PYTHON.get(function) or _HIGHER_ORDER.get(function):
            return _invoke(_name(function), implementation, 1, [t, *arguments], keywords)
    if _only_holds(function):
        return t.own(natively(function, *arguments, **keywords))
    if isinstance(function, BuiltinMethodType) and isinstance(
        function.__self__, tuple | list | dict
    ):
        return _container_method(t, function, arguments, keywords)
    if _is_pure(function):
        if not known:
            name = _name(function)
            short = name.rpartition(".")[2].replace("absolute", "abs")
            instead = f"hd.{short}" if short in hd.__all__ else "operators and the hd. functions"
            raise CompileError(
                f"{name} works only on compile-time values\n"
                f"on tiles and run-time scalars, use {instead}"
            )
        result = t.evaluate(function, *arguments, **keywords)
        return tuple(items_of(t, result)) if isinstance(result, Iterator) else t.own(result)
    return _call_through(t, function, arguments, keywords)


def _call_through(t: Tracer, function: Any, arguments: list[object], keywords: Variables) -> object:
    """Finds the Python function behind a callable."""
    outside = t.outside
    if isinstance(function, FunctionType):
        name = function.__name__
        # Heddle's functions for the host, such as hd.load, are no helpers.
        if vars(sys.modules["heddle"]).get(name) is function and name not in hd.__all__:
            raise _cannot_call(f"hd.{name}", for_name(name, in_kernel=True))
        return call(t, from_python(t, function), arguments, keywords)
    if isinstance(function, MethodType):
        return call(t, function.__func__, [function.__self__, *arguments], keywords)
    if isinstance(function, functools.partial):
        first = [outside.capture(x) if is_known(x) else x for x in function.args]
        named = {k: outside.capture(x) if is_known(x) else x for k, x in function.keywords.items()}
        return call(t, function.func, [*first, *arguments], named | keywords)
    if hasattr(function, "cache_info"):
        return call(t, function.__wrapped__, arguments, keywords)
    if type(function).__module__.partition(".")[0] == "heddle":
        raise CompileError(
            f"cannot call {_name(function)} from a kernel\n"
            "a helper is a plain function, with no @hd.kernel"
        )
    if isinstance(inspect.getattr_static(type(function), "__call__"), FunctionType):
        return call(
            t, outside.attribute(type(function), "__call__"), [function, *arguments], keywords
        )
    raise _cannot_call(_name(function))


def _only_holds(function: object) -> bool:
    """Whether this builds a container, without looking at what goes into it."""
    if function in (dict, slice, functools.partial):
        return True
    return (
        isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields")
    )


def _is_pure(function: object) -> bool:
    receiver = getattr(function, "__self__", None)
    if receiver is not None and not isinstance(receiver, ModuleType):
        return isinstance(receiver, _PURE_RECEIVERS)
    if isinstance(function, type) and issubclass(function, enum.Enum | BaseException):
        return True
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__name__", "")
    if module == "builtins":
        return name in _PURE_BUILTINS
    if module == "heddle._dtypes" or (module == "torch" and name in ("finfo", "iinfo")):
        return True
    is_numeric = module.partition(".")[0] in _PURE_MODULES and "random" not in module
    return is_numeric or isinstance(function, np.ufunc)


def _container_method(
    t: Tracer, method: BuiltinMethodType, arguments: list[object], keywords: Variables
) -> object:
    if method.__name__ not in _READERS:
        t.check_mutable(method.__self__)
    if method.__name__ == "extend":
        arguments = [items_of(t, x) for x in arguments]
    result = unboxed(natively(method, *arguments, **keywords))
    return t.own(result) if method.__name__ == "copy" else result


def _map(t: Tracer, function: object, /, *sequences: object) -> object:
    rows = zip(*(items_of(t, x) for x in sequences), strict=False)
    return tuple(call(t, function, list(row), {}) for row in rows)


def _reduce(t: Tracer, function: object, sequence: object, /, *initial: object) -> object:
    items = [*initial, *items_of(t, sequence)]
    return natively(functools.reduce, lambda x, y: call(t, function, [x, y], {}), items)


def _arity(function: Any) -> int:
    """How many positional arguments have no default, or 0 if that cannot be told."""
    if isinstance(function, Function):
        a = function.node.args
        return len(a.posonlyargs) + len(a.args) - len(function.defaults)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return 0
    return sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters)


def _callback(t: Tracer, name: str, function: object) -> scans.Callback:
    if not callable(function):
        raise CompileError(
            f"the second argument of hd.{name} is a function, but got {describe(function)}\n"
            f"write hd.{name}(x, combine, axis=...)"
        )
    return scans.Callback(lambda arguments: call(t, function, arguments, {}), _arity(function))


def _scan_tiles(
    t: Tracer, /, x: object, combine: object, axis: object = None, reverse: object = False
) -> object:
    return scans.scan(t.b, x, _callback(t, "scan", combine), axis, reverse)


def _reduce_tiles(
    t: Tracer, /, x: object, combine: object, axis: object = None, keepdims: object = False
) -> object:
    return scans.reduce(t.b, x, _callback(t, "reduce", combine), axis, keepdims)


def _value_and_slope(t: Tracer, /, function: object, x: object) -> object:
    return slopes.value_and_slope(t.b, lambda value: call(t, function, [value], {}), x)


_HIGHER_ORDER: dict[object, Implementation] = {
    map: _map,
    functools.reduce: _reduce,
    hd.scan: _scan_tiles,
    hd.reduce: _reduce_tiles,
    hd.value_and_slope: _value_and_slope,
}
