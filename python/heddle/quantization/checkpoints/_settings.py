"""A checkpoint's quantization settings, which several files may give under several names."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..._arrays.safetensors import read_json
from ..._errors import FileError

_REQUIRED: Any = object()
_KINDS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)


class Settings:
    """JSON objects, each under the name of its file, that must agree on whatever is asked of them.

    A key may have synonyms, written as "bits|w_bit". A null counts as absent.
    """

    def __init__(self, sources: Mapping[str, Mapping[str, Any]], prefix: str = "") -> None:
        self.sources, self._prefix = sources, prefix

    def __str__(self) -> str:
        return " and ".join(self.sources)

    def _find(self, key: str) -> list[tuple[str, str, Any]]:
        return [
            (file, self._prefix + name, source[name])
            for file, source in self.sources.items()
            for name in key.split("|")
            if source.get(name) is not None
        ]

    def error(self, key: str, cause: str) -> FileError:
        """The cause follows "FILE: 'KEY' is VALUE"."""
        file, name, value = (self._find(key) or [(str(self), self._prefix + key, None)])[0]
        return FileError(f"{file}: '{name}' is {_shown(value)}{cause}")

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        """Any kind will do for `object`. A string is put in lower case, as its makers do."""
        found = self._find(key)
        if not found:
            if default is _REQUIRED:
                raise FileError(f"{self}: '{self._prefix}{key.partition('|')[0]}' is missing")
            return default
        first, *others = (x.lower() if isinstance(x, str) else x for _, _, x in found)
        for other, (file, name, _) in zip(others, found[1:], strict=True):
            if other != first:
                raise self.error(key, f", but '{name}' in {file} is {_shown(other)}")
        if kind is not object and type(first) is not kind:
            raise self.error(key, f", but must be {_KINDS[kind]}")
        return first

    def choice(self, key: str, choices: Collection[Any], default: Any = _REQUIRED) -> Any:
        value = self.get(key, type(next(iter(choices))), default)
        if value not in choices:
            raise self.error(key, f"; Heddle reads only {', '.join(map(_shown, choices))}")
        return value

    def group_size(self, key: str, default: Any = _REQUIRED) -> int | None:
        """None for a whole row, which files write as -1."""
        size: int = self.get(key, int, default)
        if size < 1 and size != -1:
            raise self.error(key, ", but must be positive, or -1 for a whole row")
        return None if size == -1 else size

    def strings(self, key: str) -> list[str]:
        values: list[str] = self.get(key, list, [])
        if not all(isinstance(value, str) for value in values):
            raise self.error(key, ", but must be a list of strings")
        return values

    def section(self, key: str) -> Settings:
        """A nested object. It is empty where it is absent."""
        self.get(key, dict, None)
        return Settings({file: x for file, _, x in self._find(key)}, f"{self._prefix}{key}.")

    def sections(self, key: str) -> dict[str, Settings]:
        """The objects in a nested object, by name."""
        named = self.get(key, dict, {})
        for name, value in named.items():
            if not isinstance(value, dict):
                raise self.error(key, f", but '{name}' in it must be an object")
        file = str(self.section(key))
        return {
            name: Settings({file: value}, f"{self._prefix}{key}.{name}.")
            for name, value in named.items()
        }

    def matches(self, pattern: str, name: str) -> bool:
        """Whether a regular expression from these settings matches the start of a name."""
        try:
            return re.match(pattern, name) is not None
        except re.error as error:
            raise FileError(f"{self}: the pattern {_shown(pattern)} is invalid: {error}") from None


def find_settings(folder: Path) -> Settings:
    """All that a folder says of its quantization. A file's name may stand for `quant_method`."""
    sources: dict[str, Any] = {}
    if (path := folder / "config.json").exists():
        model = Settings({str(path): read_json(path)})
        key = "quantization_config|compression_config"
        for owner in model.section("text_config"), model:
            sources.update(owner.section(key).sources)
    for name in "quantize_config.json", "quant_config.json":
        if (path := folder / name).exists():
            sources[str(path)] = source = read_json(path)
            if not any("quant_method" in each or "method" in each for each in sources.values()):
                # Before the key existed, AutoGPTQ wrote the first file and AutoAWQ the second.
                if "w_bit" in source:
                    source["quant_method"] = "awq"
                elif name == "quantize_config.json":
                    source["quant_method"] = "gptq"
    return Settings(sources)
