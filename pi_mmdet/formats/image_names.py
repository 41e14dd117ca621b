"""Look up the labels' images by the names and ids that other files use for them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from pi_mmdet.core.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".jfif", ".gif", ".avif")
NO_ROW = -1

_Endings = dict[tuple[str, ...] | int, list[int]]

_WHOLE_NUMBER = re.compile(r"([0-9]{1,30})(?:[.,]0*)?")
_UPLOADED = re.compile(r"(.*[/\\])?([0-9a-f]{8})-([^/\\]+)")
#: What follows eight hex digits in the names of BDD100K's images and frames, and in a UUID.
_REST_OF_HEX_NAME = re.compile(r"([0-9a-f]{8}(-[0-9]{7})?|([0-9a-f]{4}-){3}[0-9a-f]{12})(\.\w+)?")
_ROBOFLOW = re.compile(r"(.+?)(?:_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{20,32}(\.\w+)?", re.IGNORECASE)


def original_names(names: Sequence[str]) -> dict[str, str]:
    """The original of each name that Roboflow or Label Studio changed, as `a.png` for `a_png.rf.HASH.jpg`."""
    matches = (_ROBOFLOW.fullmatch(name) for name in names if ".rf." in name)
    return without_upload_prefix(names) | {match[0]: f"{match[1]}.{match[2] or 'jpg'}" for match in matches if match}


def without_upload_prefix(names: Sequence[str]) -> dict[str, str]:
    """The original of each name that Label Studio gave eight random hex digits and a dash when it was uploaded."""
    # One search of all the names is much faster, and usually finds nothing.
    if not re.search("/[0-9a-f]{8}-", "/".join(["", *names]).replace("\\", "/")):
        return {}
    matches = [match for name in names if (match := _UPLOADED.fullmatch(name))]
    prefixes = {match[2] for match in matches}
    # A date is eight digits too, and a hash of a video is shared by its frames.
    if all(map(str.isdecimal, prefixes)) or len(prefixes) < 0.99 * len(matches):
        return {}
    if all(_REST_OF_HEX_NAME.fullmatch(match[3]) for match in matches) and not all(
        match[3][:8].isdecimal() for match in matches
    ):
        return {}
    return {match[0]: (match[1] or "") + match[3] for match in matches}


def path_parts(name: str) -> tuple[str, ...]:
    """A name's folders and stem: in lower case, without the extension or `%20`, with either kind of slash."""
    name = unicodedata.normalize("NFC", unquote(name.strip(), errors="surrogateescape")).lower().replace("\\", "/")
    if name.endswith(IMAGE_SUFFIXES):
        name = name.rpartition(".")[0]
    return tuple([part for part in name.split("/") if part not in ("", ".")]) or ("",)


def id_text(value: Any) -> str:
    """An id as text, so that `1`, `1.0` and `"1"` are equal; "" for None."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def id_texts(values: Sequence[Any]) -> list[str]:
    """`id_text` of each value."""
    kinds = set(map(type, values))
    return list(map(str if kinds == {int} else str.strip if kinds == {str} else id_text, values))


def as_number(text: str) -> int | None:
    """The whole number in a text such as `007` or `7.0`, or None. Spreadsheets turn one form into the other."""
    match = _WHOLE_NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def examples(values: Iterable[Any], count: int = 3) -> str:
    """The first few values, for a message."""
    shown = [f"{value!s:.80}" for value, _ in zip(values, range(count + 1), strict=False)]
    return ", ".join(shown[:count]) + (", ..." if len(shown) > count else "")


class ImageIndex:
    """Looks up rows of an image table. Every method gives `NO_ROW` for an image that is not there."""

    def __init__(self, names: Iterable[str], ids: Iterable[Any] = ()) -> None:
        self.names = list(names)
        self._by_name = {name: row for row, name in enumerate(self.names)}
        self._by_id = {id_text(image_id): row for row, image_id in enumerate(ids) if image_id is not None}

    @property
    def has_ids(self) -> bool:
        return bool(self._by_id)

    def rows_by_id(self, ids: Sequence[Any]) -> NDArray[np.int64]:
        known = self._by_id
        rows = [known[text] if text in known else known.get(str(as_number(text)), NO_ROW) for text in id_texts(ids)]
        return np.array(rows, dtype=np.int64)

    def rows_by_name(self, names: Sequence[str], where: str) -> NDArray[np.int64]:
        """Names match with or without a folder or an extension. One that fits two images equally is refused."""
        rows = {name: self._by_name.get(name) for name in names}
        callers: dict[int, dict[str, bool]] = defaultdict(dict)
        inexact = [name for name, row in rows.items() if row is None]
        originals = original_names(inexact)
        for name in inexact:
            row, same_folder = self._nearest(name, where)
            # Only one side may lose its prefix, so that two uploads of one name stay two images.
            if row == NO_ROW and name in originals and not self._before_upload:
                row, same_folder = self._nearest(originals[name], where)
            elif row == NO_ROW and name not in originals and self._before_upload:
                row, same_folder = self._nearest(name, where, self._before_upload)
            rows[name] = row
            if row != NO_ROW:
                callers[row][name] = same_folder
        # `val/a.jpg` may be `images/a.jpg`. But if `clip1/a.jpg` and `clip2/a.jpg` both come, folders tell them apart.
        for row, same_folders in callers.items():
            if self.names[row] in rows:
                same_folders[self.names[row]] = True
            if not _are_one_path(same_folders):
                rows.update({name: NO_ROW for name, same in same_folders.items() if not same})
                if not _are_one_path(fitting := [name for name, same in same_folders.items() if same]):
                    raise InputError(
                        f"{where}: {examples(fitting)} could each be the image {self.names[row]!r}. "
                        "Keep only the folder that was labelled."
                    )
        return np.array([rows[name] for name in names], dtype=np.int64)

    @cached_property
    def _by_ending(self) -> _Endings:
        return _endings(self.names)

    @cached_property
    def _before_upload(self) -> _Endings:
        """`_by_ending` for the names as they were before a tool changed them; empty if none did."""
        originals = original_names(self.names)
        return _endings([originals.get(name, name) for name in self.names] if originals else [])

    def _nearest(self, name: str, where: str, endings: _Endings | None = None) -> tuple[int, bool]:
        """The row that shares the longest ending, and whether its folders agree as far as both go."""
        parts, endings = path_parts(name)[-8:], endings or self._by_ending
        for start in range(len(parts)):
            if rows := endings.get(parts[start:]):
                shared = len(parts) - start
                break
        else:
            number = as_number(name.strip())
            rows, shared = endings.get(number, []) if number is not None else [], 1
        if len(rows) > 1 and shared < len(parts):
            rows = [row for row in rows[:100] if len(path_parts(self.names[row])) == shared]
        if len(rows) > 1:
            ending = name.strip().replace("\\", "/").rpartition("/")[2]
            exact = [row for row in rows if self.names[row].rpartition("/")[2] == ending]
            if len(exact) != 1:
                candidates = examples(self.names[row] for row in rows)
                raise InputError(f"{where}: the image {name!r} could be any of {candidates}. Give its whole name.")
            rows = exact
        if not rows:
            return NO_ROW, True
        return rows[0], shared in (len(parts), len(path_parts(self.names[rows[0]])))


def _endings(names: Sequence[str]) -> _Endings:
    """The rows whose path ends in each sequence of parts, or whose stem is each number."""
    endings: _Endings = defaultdict(list)
    for row, name in enumerate(names):
        parts = path_parts(name)[-8:]
        for start in range(len(parts)):
            endings[parts[start:]].append(row)
        # Ultralytics and spreadsheets both turn the stem 000139 into 139.
        if (number := as_number(parts[-1])) is not None:
            endings[number].append(row)
    return dict(endings)


def _are_one_path(names: Collection[str]) -> bool:
    """Whether these names are the same path, given with more or fewer parent folders."""
    if len(names) < 2:
        return True
    folders = [path_parts(name)[-2::-1] for name in names]
    longest = max(folders, key=len)
    return all(longest[: len(each)] == each for each in folders)
