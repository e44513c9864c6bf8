"""The reference covers the whole public interface."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from repository import ROOT

import heddle as hd
from heddle._frontend.operators import _VIEW_METHODS

API = runpy.run_path(str(ROOT / "docs/site/api.py"))


def is_documented(value):
    # A dataclass or a named tuple makes up a docstring from its signature.
    text = inspect.getdoc(value) if inspect.isroutine(value) else value.__doc__
    return bool(text) and not re.fullmatch(r"\w+\(.*\)", text)


def members_of(cls):
    for base in cls.__mro__:
        if base.__module__.startswith("heddle"):
            for name in vars(base):
                member = getattr(cls, name, None)
                if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                    yield name, member


@pytest.mark.parametrize("module", API["MODULES"])
def test_every_public_name_has_a_docstring(module):
    values = API["public_names"](module)
    for name, cls in list(values.items()):
        if inspect.isclass(cls):
            values |= {f"{name}.{key}": member for key, member in members_of(cls)}
    assert [name for name, value in values.items() if not is_documented(value)] == []


def test_every_public_name_has_an_entry():
    pages = dict(API["pages"]())
    for package in Path(hd.__file__).parent.glob("[a-z]*/__init__.py"):
        assert f"heddle.{package.parent.name}" in [*API["MODULES"], "heddle.quantization"]
    # The last has no page, since `hd` exports all of it.
    assert {*hd.quantization.__all__, *hd.quantization.checkpoints.__all__} <= set(hd.__all__)
    for module in hd, hd.ops, hd.parallel, hd.optim, hd.checkpoint:
        names = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
        assert names <= set(re.findall(r":: (\w+)", pages[f"api/{module.__name__}.rst"]))
    assert ":: AdamW" in pages["api/heddle.optim.rst"]


def test_every_environment_variable_is_listed():
    sources = [
        x for name in ("lib", "runtime", "tools", "python") for x in (ROOT / name).rglob("*")
    ]
    text = "".join(x.read_text(encoding="utf-8") for x in sources if x.suffix in (".cpp", ".py"))
    read = re.findall(r'(?i:getenv|environ\.get)\("(HEDDLE_\w+)', text)
    page = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    assert set(read) == set(re.findall(r"^\| `(HEDDLE_\w+)", page, re.MULTILINE))


def test_a_views_declared_methods_are_those_that_kernels_have():
    def parameters(function, skipped):
        every = [*inspect.signature(function).parameters.values()][skipped:]
        return [(each.name, each.kind, each.default) for each in every]

    declared = {name: x for name, x in members_of(hd.View) if inspect.isroutine(x)}
    assert {name: parameters(x, 1) for name, x in declared.items()} == {
        name: parameters(x, 2) for name, x in _VIEW_METHODS.items()
    }
