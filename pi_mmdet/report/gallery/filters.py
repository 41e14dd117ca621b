"""The gallery's filters, and how many people of the whole audit each choice stands for."""

from collections.abc import Sequence
from itertools import product

from pi_mmdet.core.listed import outcome_of
from pi_mmdet.core.result import Example, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.numbers import is_defined
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import CAUSE_WORDS, ERROR_WORDS, OUTCOME_WORDS


class GalleryFilters:
    """A choice is known by its place in its filter, from 1. Place 0 is "All"."""

    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, names = result, lookup, result.names
        #: For each filter, the label of each choice by its stored name.
        self.choices: dict[str, dict[str, str]] = {
            "Group": {group: names.group(group) for group in names.in_order or (ALL,)},
            "Slice": {name: names.slice(name) for name in result.slices[1:]},
            "Error": OUTCOME_WORDS,
            "Cause": CAUSE_WORDS,
            "Model": {run: run for run in result.runs},
        }
        self._places = {
            name: {value: place for place, value in enumerate(values, start=1)} for name, values in self.choices.items()
        }

    def places(self, example: Example) -> dict[str, list[int]]:
        """The choices of each filter that show this example."""
        values = _values(example.group, example.slices, example.kind, example.run)
        return {name: [own[each] for each in values[name] if each in own] for name, own in self._places.items()}

    def cases(self) -> list[list[int]]:
        """Rows of a place in each filter, and a count. Place 0 is the whole set as a slice, and none as a cause."""
        rows, result = [], self._result
        for group, slice_name, kind, run in product(self.choices["Group"], result.slices, ERROR_WORDS, result.runs):
            row = self._lookup.row(run, group, kind, slice_name)
            if row is not None and is_defined(row.value) and (count := round(row.value * row.people)):
                values = _values(group, [slice_name], kind, run)
                rows.append([*(own.get(values[name][0], 0) for name, own in self._places.items()), count])
        return rows


def _values(group: str, slices: Sequence[str], kind: str, run: str) -> dict[str, Sequence[str]]:
    return {"Group": [group], "Slice": slices, "Error": [outcome_of(kind)], "Cause": [kind], "Model": [run]}
