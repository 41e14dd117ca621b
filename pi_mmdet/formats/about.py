"""`--about`: the user's own description of the model and the data, which a report repeats and never interprets."""

import hashlib
import json
import os
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Source
from pi_mmdet.io.limits import MEGABYTE
from pi_mmdet.io.raw_file import decode_text, read_bytes

MOST_VALUES = 200
MOST_CHARACTERS = 20_000
_EXAMPLE = "Write a line such as `model: street-net` for each of model, version, intended_use, data and labels."


def read_about(about: Any) -> tuple[dict[str, str], tuple[Source, ...]]:
    """Each fact as text, from a mapping or from a YAML, JSON, TOML or text file, and that file as an input."""
    if about is None:
        return {}, ()
    if not isinstance(about, str | os.PathLike):
        return _facts(about, "about"), ()
    where, data = str(about), read_bytes(about, MEGABYTE)
    kind = {".json": "json", ".toml": "toml", ".md": "text", ".txt": "text"}.get(Path(about).suffix.lower(), "yaml")
    try:
        facts = _facts(_parsed(decode_text(data, where), kind), where)
    except InputError:
        raise
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        hint = " Put quotes around a value that holds `: `." if kind == "yaml" else ""
        raise InputError(f"{where} cannot be read as {kind.upper()}: {' '.join(str(error).split())}.{hint}") from None
    return facts, (Source("about", where, kind, hashlib.sha256(data).hexdigest()),)


def _parsed(text: str, kind: str) -> Any:
    """Numbers stay as they were typed, since version 1.10 is not version 1.1."""
    if kind == "json":
        return json.loads(text, parse_float=str, object_pairs_hook=_without_repeats)
    if kind == "toml":
        return tomllib.loads(text, parse_float=str)
    return {"about": text} if kind == "text" else yaml.load(text.expandtabs(2), _TextLoader)


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats([(str(name), value) for name, value in self.construct_pairs(node, deep)])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice")
    return dict(pairs)


def _facts(parsed: Any, where: str) -> dict[str, str]:
    if not isinstance(parsed, Mapping):
        raise InputError(f"{where} does not hold names and values. {_EXAMPLE}")
    values = list(islice(_values("", parsed), MOST_VALUES + 1))
    if len(values) > MOST_VALUES or sum(len(name) + len(text) for name, text in values) > MOST_CHARACTERS:
        raise InputError(f"{where} has over {MOST_VALUES} values or {MOST_CHARACTERS:,} characters. Shorten it.")
    facts: dict[str, str] = {}
    for name, text in values:
        if text:
            facts[name] = f"{facts[name]}; {text}" if name in facts else text
    if not facts:
        raise InputError(f"{where} is empty. {_EXAMPLE}")
    return facts


def _values(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Nested names are joined, as in `model version`."""
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from _values(f"{name} {key}".strip(), item)
    elif isinstance(value, list | tuple) and value:
        for item in value:
            yield from _values(name, item)
    else:
        is_empty = value is None or isinstance(value, Mapping | list | tuple)
        yield name, "" if is_empty else str(value).replace("\r\n", "\n").strip()
