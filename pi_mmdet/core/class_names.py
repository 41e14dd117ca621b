"""What the names of classes say about people."""

import difflib
import re
from collections.abc import Iterable, Sequence

from pi_mmdet.core.vocabulary import PERSON_CLASSES

#: The category of a region in which no detection is right or wrong, whichever classes are scored.
IGNORE_REGION = "ignore region"
#: The name given to Roboflow's category 0, which no box has. Its own name may be that of a real class.
DUMMY_PARENT = "(dummy parent)"

_REGION = re.compile(r"ignored?( ?(region|area|zone)s?)?|don ?t ?care")
_GROUP = re.compile(r"crowd|(people|person|pedestrian) ?group|group of (people|persons|pedestrians)")
_PERSON = (
    r"(person|pedestrian|ped|human|rider|(bi|motor)?cyclist|worker|adult|kid|boy|girl)s?"
    r"|people|pedestrain|(wo)?m[ae]n|child(ren)?|baby|toddler|teen(ager)?|elderly|wheelchair user"
)
#: `sitting person` and `person on bike` are people. `no person`, `human face` and `pedestrian crossing` are not.
_PERSON_NAME = re.compile(
    rf"(?!(.* )?(no|not|non|fake) )(.* )?({_PERSON})( (body|other|(?!crossing)\w+ing|(on|in|with|without) .*))?"
)
_VISDRONE_CLASSES = {"pedestrian", "people", "tricycle", "awning tricycle"}
#: Classes of LVIS, Open Images and others that are only named or spelt like people.
_NOT_PEOPLE = {"gingerbread man", "human body", "prison"}
#: `preson` is this like `person`, and `cider` is less like `rider`.
_MISSPELT_LIKENESS = 0.82


def is_region_name(name: str) -> bool:
    """Whether the class marks regions to ignore, as VisDrone's `ignored regions` and KITTI's `DontCare` do."""
    return bool(_REGION.fullmatch(_words(name)))


def is_group_name(name: str) -> bool:
    """Whether one box of the class holds many people, as in CityPersons' `people group`."""
    return bool(_GROUP.fullmatch(_words(name)))


def looks_like_people(name: str) -> bool:
    """Whether a class's English name says that its boxes are people."""
    return bool(_PERSON_NAME.fullmatch(_words(name)))


def other_people(left_out: Iterable[str], names: Iterable[str]) -> list[str]:
    """The classes among `left_out` that are named like people, in labels that have all these `names`."""
    # KITTI, Waymo and SODA10M box a cyclist with the bicycle, as a road user who is no pedestrian.
    apart = {*PERSON_CLASSES, *_NOT_PEOPLE, *(["cyclist"] if "pedestrian" in names else [])}
    return [name for name in left_out if looks_like_people(name) and name.replace("_", " ") not in apart]


def misspelt(name: str, spellings: Iterable[str]) -> str | None:
    """The one of `spellings` that a class's name seems to be a slip for. `zone1` is no slip for `zone2`."""
    by_words = {_words(each): each for each in spellings if _words(each) not in ("", _words(name))}
    close = difflib.get_close_matches(_words(name), by_words, 1, _MISSPELT_LIKENESS)
    return by_words[close[0]] if close and name not in _NOT_PEOPLE else None


def is_visdrone(names: Iterable[str]) -> bool:
    """Whether these are VisDrone's classes, in which `people` are those who are not standing or walking."""
    return set(map(_words, names)) >= _VISDRONE_CLASSES


def with_source_classes(classes: Sequence[str], names: Iterable[str]) -> tuple[str, ...]:
    """The person classes for a data set or model with these class names. Only the default is ever extended."""
    return (*classes, "people") if tuple(classes) == PERSON_CLASSES and is_visdrone(names) else tuple(classes)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name[:100].lower()))
