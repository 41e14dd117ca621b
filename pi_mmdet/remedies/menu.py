"""The remedies by name. A user's own is loaded only where the user names it, and never because a file does."""

import pkgutil
import re
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pi_mmdet.core.errors import InputError
from pi_mmdet.remedies.contract import DetectionRemedy, ImageRemedy, Remedy
from pi_mmdet.remedies.exposure import Exposure
from pi_mmdet.remedies.fuse import Fuse
from pi_mmdet.remedies.mirror import Mirror
from pi_mmdet.remedies.rescore import Rescore
from pi_mmdet.remedies.resolution import Resolution
from pi_mmdet.remedies.tiles import Tiles

#: In the order in which two are combined: an earlier remedy of images wraps a later one.
BUILT_IN: dict[str, Remedy] = {
    each.name: each for each in (Exposure(), Mirror(), Tiles(), Resolution(), Fuse(), Rescore())
}
#: In `--remedies`, all the built-in ones that the inputs allow.
EVERY = "all"


def own_remedies(named: Sequence[Any]) -> dict[str, Remedy]:
    """The user's own among the values of `--remedies`: `file.py:Class`, `module:Class` or the thing itself."""
    own: dict[str, Remedy] = {}
    for each in named:
        if isinstance(each, str) and ":" not in each:
            continue
        remedy = _load(each)
        if remedy.name in (*BUILT_IN, *own, EVERY):
            raise InputError(f"Two remedies are named {remedy.name}. Give yours another `name`.")
        own[remedy.name] = remedy
    return own


def in_applied_order(remedies: Sequence[Remedy]) -> list[Remedy]:
    places = {name: place for place, name in enumerate(BUILT_IN)}

    def place(each: Remedy) -> tuple[bool, bool, int]:
        return isinstance(each, DetectionRemedy), not fuses(each), places.get(each.name, -1)

    return sorted(remedies, key=place)


def fuses(remedy: Remedy) -> bool:
    return isinstance(remedy, DetectionRemedy) and remedy.fuses


def _load(given: Any) -> Remedy:
    found = given
    try:
        if isinstance(given, str):
            place, _, attribute = given.rpartition(":")
            if str(Path.cwd()) not in sys.path:
                sys.path.insert(0, str(Path.cwd()))
            found = runpy.run_path(place)[attribute] if place.endswith(".py") else pkgutil.resolve_name(given)
        found = found() if isinstance(found, type) else found
    except Exception as error:  # The user's code can raise anything.
        raise InputError(f"Cannot load the remedy {given}: {error!r:.300}. Check its name and its code.") from error
    if not isinstance(found, ImageRemedy | DetectionRemedy):
        raise InputError(f"{given} is no remedy. Subclass ImageRemedy or DetectionRemedy: see docs/fix.md.")
    if not re.fullmatch(r"[\w-]{1,40}", str(getattr(found, "name", ""))):
        raise InputError(f"The remedy {given} needs a `name` of letters, digits, - and _. Give its class one.")
    return found
