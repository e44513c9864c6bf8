"""The pages of the Python API, which autodoc fills from the docstrings."""

import importlib
import inspect
import re
from collections.abc import Iterator

import heddle

MODULES = ["heddle", "heddle.ops", "heddle.parallel", "heddle.optim", "heddle.checkpoint"]


def public_names(module_name: str) -> dict[str, object]:
    """What `__all__` lists, and what loads on first use and so is imported `as` itself."""
    module = importlib.import_module(module_name)
    lazy = re.findall(r"import (\w+) as \1\b", inspect.getsource(module))
    names = sorted({*module.__all__, *lazy}, key=str.lower)
    return {name: x for name in names if not inspect.ismodule(x := getattr(module, name))}


def entry(name: str, value: object) -> str:
    if isinstance(value, heddle.DType):
        return f".. py:data:: {name}\n   :type: DType"
    if inspect.isclass(value):
        # Inherited members are shown, but for those of other libraries.
        foreign = [x.__name__ for x in value.__mro__ if not x.__module__.startswith("heddle")]
        text = f".. autoclass:: {name}\n   :members:\n   :inherited-members: {', '.join(foreign)}"
        methods = inspect.getmembers(value, lambda x: inspect.isfunction(x) and x.__doc__)
        special = [key for key, _ in methods if key in ("__call__", "__getitem__")]
        return text + (f"\n   :special-members: {', '.join(special)}" if special else "")
    return f".. auto{'function' if callable(value) else 'data'}:: {name}"


def pages() -> Iterator[tuple[str, str]]:
    for module in MODULES:
        names = sorted(public_names(module).items(), key=lambda x: isinstance(x[1], heddle.DType))
        entries = [module, "=" * len(module), f"\n.. automodule:: {module}\n"]
        yield f"api/{module}.rst", "\n".join(entries + [entry(*x) + "\n" for x in names])
