"""The names and defaults that every part shares. This module imports nothing, so `--help` may use it."""

PERSON_CLASSES = ("person", "pedestrian", "rider")
#: BDD100K's 2018 and 2020 labels have these two names for one class.
CLASS_SYNONYMS = {"person": "pedestrian", "pedestrian": "person"}

SKIN_TONE = "skin_tone"
LS = "LS"
DS = "DS"
UNKNOWN = "unknown"
NOT_PERSON = "not_person"
#: Values of any attribute that put a person in no group.
NO_GROUP = (UNKNOWN, NOT_PERSON)
#: Our name for an attribute that files and users call by another.
ATTRIBUTE_ALIASES = {
    "timeofday": "time_of_day",
    **dict.fromkeys(["fitz_category", "skintone", "skin_type"], SKIN_TONE),
    **dict.fromkeys(["fitzpatrick_type", "fitzpatrick_scale", "fitzpatrick_skin_type"], "fitzpatrick"),
    **dict.fromkeys(["monk_tone", "monk_scale", "monk_skin_tone"], "monk"),
    **dict.fromkeys(["videoname", "video_name", "video_id"], "video"),
}

VIDEO = "video"
#: Attributes of a box that name its track.
TRACK_IDS = ("track_id", "trackid", "tracking_id", "tracker_id", "instance_token")
#: Attributes that name a track in some files, and in others only number the boxes of one image.
INSTANCE_IDS = ("instance_id", "instanceid", "person_id")
#: A number with no more values than this is a set of categories, such as Monk's ten tones.
MOST_DISTINCT_NUMBERS = 12
_ID_WORDS = {"id", "uid", "uuid", "name", "code", "token", "version"}
_MEASUREMENT_WORDS = {
    *("age", "years", "height", "width", "area", "size", "weight", "distance", "depth", "speed", "angle", "hour"),
    *("brightness", "contrast", "lux", "temperature", "ratio", "percent", "px", "cm", "mm", "kg", "bmi"),
}

#: The group of every person, and the slice of the whole set.
ALL = "all"

OWN_IMAGES = "own-images"
SHARED_IMAGES = "shared-images"
PROTOCOLS = (OWN_IMAGES, SHARED_IMAGES)

#: The paper sends only people of at least this many pixels for labelling.
MIN_LABELLING_AREA = 10_000


def is_id_name(attribute: str) -> bool:
    """Whether an attribute's name, such as `site_id`, says that its values are names even if they look like numbers."""
    return attribute.rpartition("_")[2] in _ID_WORDS or attribute in (*TRACK_IDS, *INSTANCE_IDS)


def is_measurement_name(attribute: str) -> bool:
    """Whether an attribute's name, such as `age` or `height_cm`, says that its numbers are quantities."""
    words = attribute.split("_")
    is_category = is_id_name(attribute) or words[-1] in ("group", "class", "band", "category", "type")
    return not is_category and not _MEASUREMENT_WORDS.isdisjoint(words)
