"""`people.csv` and the other lists. They are personal data, so they are kept beside `audit.json`, not in it."""

import io
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pi_mmdet.audit.migrations import upgraded_list
from pi_mmdet.core.listed import CAUSE, CAUSES, CHANGES, FIXED_COLUMNS, FOUND_AS, LISTED_COLUMNS, OUTCOMES
from pi_mmdet.core.metrics import NEVER_FOUND
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.io.overwriting import csv_signature, has_signature
from pi_mmdet.io.raw_file import read_bytes
from pi_mmdet.io.spreadsheet import unguarded

_TEXT_COLUMNS = {"run", "image", "label_id", "owner", "group", "outcome", "kind", "category", CAUSE, FOUND_AS}
#: The types of the columns that only one table has. In any other, such a name is an attribute's.
_OWN_TYPES: dict[str, dict[str, Any]] = {
    "changed": {"change": str, "baseline_score": np.float64},
    "tracks": {"video": str, "track": str, "frames": np.int64, "first_found": "Int64", "longest_dropout": np.int64},
    "unlabelled": {"runs": np.int64},
}


def read_listed(folder: Path, result: Result) -> dict[str, pd.DataFrame]:
    """The tables that this audit left in a folder, by name. There are none if they are damaged or another audit's."""
    paths = {name: folder / f"{name}.csv" for name in (*result.settings.listed, *_OWN_TYPES)}
    try:
        tables = {
            name: _read(path, _OWN_TYPES.get(name, {}))
            for name, path in paths.items()
            if result.settings.listed and has_signature(path, csv_signature(LISTED_COLUMNS[name]))
        }
    except (ValueError, TypeError):
        return {}
    if "people" not in tables or not _reproduces(tables["people"], result):
        return {}
    return {name: table for name, table in tables.items() if _has_its_counts(name, table, result)}


def _has_its_counts(name: str, table: pd.DataFrame, result: Result) -> bool:
    """Whether one of the tables that only some audits write agrees with this one."""
    if name == "changed":
        own = [one for one in result.turnover if (one.baseline, one.group) == (result.runs[0], ALL)]
        counts = Counter({(one.run, change): getattr(one, change) for one in own for change in CHANGES})
        return bool(own) and counts == Counter(zip(table["run"], table["change"], strict=True))
    if name == "tracks":
        rows = result.results
        rows = rows[(rows["slice"] == ALL) & (rows["group"] == ALL) & (rows["metric"] == NEVER_FOUND)]
        never = round((rows["value"] * rows["people"]).sum())
        return bool((len(table), table["first_found"].isna().sum()) == (rows["people"].sum(), never))
    return name != "unlabelled" or len(table) == sum(result.unlabelled_counts)


def _reproduces(people: pd.DataFrame, result: Result) -> bool:
    """Whether the table gives each group's count of each outcome."""
    rows = result.results
    rows = rows[(rows["slice"] == ALL) & rows["metric"].isin([*OUTCOMES, *CAUSES]) & ~rows["is_gap"]]
    kinds = people["outcome"].where(people[CAUSE].isna(), people[CAUSE])
    listed = Counter(zip(people["run"].tolist(), people["group"].tolist(), kinds.tolist(), strict=True))
    for (run, _, outcome), count in list(listed.items()):
        listed[run, ALL, outcome] += count
    keys = zip(rows["run"], rows["group"], rows["metric"], strict=True)
    return np.allclose([listed[key] for key in keys], rows["value"] * rows["people"], rtol=0, atol=0.01)


def _read(path: Path, own_types: dict[str, Any]) -> pd.DataFrame:
    cells = pd.read_csv(io.BytesIO(read_bytes(path)), dtype=object, keep_default_na=False, na_values=[""])
    cells = upgraded_list(cells)
    types = dict.fromkeys(FIXED_COLUMNS - _TEXT_COLUMNS, np.float64) | own_types

    def typed(name: str, column: pd.Series) -> pd.Series:
        if name not in types:
            return _text_or_numbers(name, column)
        return column.fillna("").map(unguarded) if types[name] is str else column.astype(np.float64).astype(types[name])

    return pd.DataFrame({unguarded(name): typed(name, column) for name, column in cells.items()})


def _text_or_numbers(name: str, column: pd.Series) -> pd.Series:
    """An attribute holds numbers if each value is written as we write a float: `7.0` is one, and `007` is text."""
    values = column.dropna().unique()
    if name not in _TEXT_COLUMNS and all(map(_is_float, values)):
        return column.astype(np.float64)
    return (column.fillna("") if name == "label_id" else column).map(unguarded, na_action="ignore")


def _is_float(text: str) -> bool:
    try:
        return repr(float(text)) == text
    except ValueError:
        return False
