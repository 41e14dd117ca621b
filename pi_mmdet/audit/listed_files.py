"""`people.csv` and `false_positives.csv`. They are personal data, so they are kept beside `audit.json`, not in it."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from pi_mmdet.audit.migrations import upgraded_list
from pi_mmdet.core.listed import CAUSE, CAUSES, FIXED_COLUMNS, LISTED_COLUMNS, OUTCOMES
from pi_mmdet.core.result import Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.io.overwriting import csv_signature, has_signature
from pi_mmdet.io.raw_file import read_bytes
from pi_mmdet.io.spreadsheet import unguarded

_TEXT_COLUMNS = {"run", "image", "label_id", "owner", "group", "outcome", "kind", "category", CAUSE}


def read_listed(folder: Path, result: Result) -> dict[str, pd.DataFrame]:
    """The tables that this audit left in a folder, by name. There are none if they are damaged or another audit's."""
    paths = {name: folder / f"{name}.csv" for name in result.settings.listed}
    try:
        tables = {
            name: _read(path)
            for name, path in paths.items()
            if has_signature(path, csv_signature(LISTED_COLUMNS[name]))
        }
    except ValueError:
        return {}
    return tables if "people" in tables and _reproduces(tables["people"], result) else {}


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


def _read(path: Path) -> pd.DataFrame:
    numbers = FIXED_COLUMNS - _TEXT_COLUMNS
    cells = pd.read_csv(io.BytesIO(read_bytes(path)), dtype=object, keep_default_na=False, na_values=[""])
    cells = upgraded_list(cells)
    return pd.DataFrame(
        {
            unguarded(name): column.astype(np.float64) if name in numbers else _text_or_numbers(name, column)
            for name, column in cells.items()
        }
    )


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
