"""The names of the choices that the commands offer. This module imports nothing, so `--help` may use it."""

MAJORITY, UNANIMOUS, DAWID_SKENE = RULES = ("majority", "unanimous", "dawid-skene")
LABEL_STUDIO, MTURK = PLATFORMS = ("label-studio", "mturk")
DEFAULT_SCHEME = "ls_ds"
BUILT_IN_SCHEMES = (DEFAULT_SCHEME, "fitzpatrick", "monk")
#: The paper shows each person to this many labellers.
VOTES_PER_ITEM = 3
MOST_VOTES_PER_ITEM = 1_000_000
