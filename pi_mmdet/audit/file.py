"""`audit.json`: a whole result as strict JSON, in which an undefined value is `null`."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_type_hints

import msgspec
import numpy as np
import pandas as pd

from pi_mmdet.audit.migrations import upgraded
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import LISTED_COLUMNS
from pi_mmdet.core.result import (
    CENSUS_COLUMNS,
    COMPARISON_COLUMNS,
    CONFOUNDER_COLUMNS,
    CURVE_COLUMNS,
    DEFINITION,
    RESULT_COLUMNS,
    Example,
    Finding,
    Result,
    Verdict,
)
from pi_mmdet.core.version import __version__
from pi_mmdet.core.vocabulary import ALL, PROTOCOLS
from pi_mmdet.io.versioned import read_versioned

FORMAT = "pi_mmdet.audit"
VERSION = 3

_TABLES = {
    "results": RESULT_COLUMNS,
    "comparisons": COMPARISON_COLUMNS,
    "census": CENSUS_COLUMNS,
    "curves": CURVE_COLUMNS,
    "confounders": CONFOUNDER_COLUMNS,
    "pairs": RESULT_COLUMNS,
    "successive": COMPARISON_COLUMNS,
}
#: Any other column holds floats.
_COLUMN_TYPES: dict[str, type] = {
    **dict.fromkeys(("baseline", "run", "slice", "group", "metric", "reason", "who", "curve"), str),
    **dict.fromkeys(("gap", "attribute", "detail", "spec"), str),
    **dict.fromkeys(("people", "images", "clusters"), int),
    **dict.fromkeys(("is_gap", "too_few", "counted"), bool),
}
_COUNT = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_VALUE = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
_UNSTORED = ("draws", "tallies", *LISTED_COLUMNS)
#: These come first, where someone who opens the file sees them.
_STORED = list(
    dict.fromkeys(
        ["definition", "date", "about", *(f.name for f in dataclasses.fields(Result) if f.name not in _UNSTORED)]
    )
)
_FIX = "Run the audit again to make a new one."


def audit_text(result: Result) -> str:
    """The file's content, with a record on each line, so that two audits can be compared with `diff`."""
    encode = json.JSONEncoder(allow_nan=False).encode
    document: dict[str, Any] = {"format": FORMAT, "version": VERSION, "pi_mmdet": __version__}
    for name in _STORED:
        value = getattr(result, name)
        document[name] = _records(value, _TABLES[name]) if name in _TABLES else _plain(value)
    members = []
    for name, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            members.append(f'"{name}": [\n  ' + ",\n  ".join(map(encode, value)) + "\n]")
        else:
            members.append(f'"{name}": {encode(value)}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def read_audit(path: Path) -> Result:
    """Read a file of any version so far. The result has no `draws`."""
    document = read_versioned(
        path, FORMAT, VERSION, "an audit. Give the audit.json that `pi-mmdet audit` wrote to its --out folder."
    )
    version = document["version"]
    try:
        members = msgspec.convert(upgraded(document, version), _schema())
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}. {_FIX}") from error
    result = Result(**members | {name: _frame(members[name], columns) for name, columns in _TABLES.items()})
    if fault := _inconsistency(result):
        raise InputError(f"{path} is damaged: {fault}. {_FIX}")
    return result


def _records(frame: pd.DataFrame, columns: list[str]) -> list[dict[str, Any]]:
    values = []
    for column in columns:
        if kind := _COLUMN_TYPES.get(column):
            values.append(list(map(kind, frame[column].tolist())))
        else:
            values.append([value if math.isfinite(value) else None for value in frame[column].astype(float).tolist()])
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _frame(records: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series([row[name] for row in records], dtype=_COLUMN_TYPES.get(name, float)) for name in columns}
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def _schema() -> Any:
    """`Result`'s own annotations, with a list of typed records for each table."""
    typed_dict: Any = TypedDict
    hints = get_type_hints(Result)
    for name, columns in _TABLES.items():
        kinds = {column: _COLUMN_TYPES.get(column, _VALUE | None) for column in columns}
        record = typed_dict("Record", {column: _COUNT if kind is int else kind for column, kind in kinds.items()})
        hints[name] = list[record]  # type: ignore[valid-type]
    return typed_dict("Audit", {name: hints[name] for name in _STORED})


def _inconsistency(result: Result) -> str | None:
    """What is wrong with a file whose every member has the right type."""
    if not result.runs or result.slices[:1] != (ALL,) or result.results.empty:
        return "it has no runs, no slices or no results"
    if result.settings.protocol not in PROTOCOLS:
        return f"{result.settings.protocol!r} is not a protocol"
    if not 1 <= result.definition <= DEFINITION:
        return f"balanced AP has no definition {result.definition}"
    if tuple(result.names.groups) != result.groups:
        return "its `names` are not those of its `groups`"
    if result.settings.scores and len(result.settings.scores) != len(result.runs):
        return "it does not have one confidence threshold for each run"
    tests: list[Verdict | Finding] = [*result.verdicts, *(one for one in result.findings if not one.discovered)]
    items: list[Verdict | Finding | Example] = [*result.verdicts, *result.findings, *result.examples]
    named = {
        "run": (
            {*result.results["run"], *result.pairs["run"], *result.curves["run"], *(item.run for item in items)},
            result.runs,
        ),
        "slice": ({*result.results["slice"], *(test.slice for test in tests)}, result.slices),
        "group": (
            {*result.results["group"][~result.results["is_gap"]], *result.curves["group"]},
            (*result.groups, ALL),
        ),
    }
    for kind, (used, listed) in named.items():
        if strangers := sorted(used.difference(listed)):
            return f"it has results for the {kind} {strangers[0]!r}, which `{kind}s` does not list"
    if not all(strip.examples and len(strip.frames) in (0, len(strip.examples)) for strip in result.strips):
        return "one of its `strips` lacks a picture"
    gaps = result.names.sides.keys() & set(result.results["group"])
    if strangers := sorted({verdict.gap for verdict in result.verdicts} - gaps):
        return f"it has a verdict on {strangers[0]!r}, and no results for it"
    return None
