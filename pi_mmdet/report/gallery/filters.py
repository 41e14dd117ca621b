"""The gallery's filters, and how many people of the whole audit each choice stands for."""

from itertools import product

from pi_mmdet.core.result import Example, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.render.numbers import is_defined
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.terms import ERROR_WORDS


class GalleryFilters:
    """A choice is known by its place in its filter, from 1. Place 0 is "All"."""

    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, names = result, lookup, result.names
        #: For each filter, the label of each choice by its stored name.
        self.choices: dict[str, dict[str, str]] = {
            "Group": {group: names.group(group) for group in names.in_order or (ALL,)},
            "Slice": {name: names.slice(name) for name in result.slices[1:]},
            "Error": {str(kind): word for kind, word in ERROR_WORDS.items()},
            "Model": {run: run for run in result.runs},
        }
        self._places = {
            name: {value: place for place, value in enumerate(values, start=1)} for name, values in self.choices.items()
        }

    def places(self, example: Example) -> dict[str, list[int]]:
        """The choices of each filter that show this example."""
        values = {"Group": [example.group], "Slice": example.slices, "Error": [example.kind], "Model": [example.run]}
        return {name: [own[each] for each in values[name] if each in own] for name, own in self._places.items()}

    def cases(self) -> list[list[int]]:
        """Rows of a group, a slice, an error, a model and a count. Slices overlap, so slice 0 is the whole set."""
        places, rows = self._places | {"Slice": {ALL: 0} | self._places["Slice"]}, []
        for chosen in product(*(own.items() for own in places.values())):
            group, slice_name, kind, run = (value for value, _ in chosen)
            row = self._lookup.row(run, group, kind, slice_name)
            if row is not None and is_defined(row.value) and (count := round(row.value * row.people)):
                rows.append([*(place for _, place in chosen), count])
        return rows
