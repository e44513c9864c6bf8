"""The pages of the Python API, which autodoc fills from the docstrings."""

import importlib
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator

import heddle

MODULES = ["heddle", "heddle.ops", "heddle.parallel", "heddle.optim", "heddle.checkpoint"]
# By the package that defines a name.
SECTIONS = {
    "_graph": "Graphs",
    "_torch": "Graphs",
    "_tracing": "Graphs",
    "_distributed": "Ranks",
    "quantization": "Quantized weights",
}
ORDER = ["", "In kernels and graphs", "Launching", *SECTIONS.values(), "Dtypes"]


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


def section_of(name: str, value: object) -> str:
    """Where a name of `heddle` itself is listed."""
    if isinstance(value, heddle.DType):
        return "Dtypes"
    if name in heddle._language.__all__:
        return "In kernels and graphs"
    package = getattr(value, "__module__", "").removeprefix("heddle.").partition(".")[0]
    return SECTIONS.get(package, "Launching")


def pages() -> Iterator[tuple[str, str]]:
    for module in MODULES:
        lines = [module, "=" * len(module), f"\n.. automodule:: {module}\n"]
        sections = defaultdict(list)
        for name, value in public_names(module).items():
            title = section_of(name, value) if module == "heddle" else ""
            sections[title].append(entry(name, value) + "\n")
        for title in sorted(sections, key=ORDER.index):
            lines += [title, "-" * len(title), "", *sections[title]]
        yield f"api/{module}.rst", "\n".join(lines)
