"""How much a file may hold. Each limit is well above what users bring; docs/formats.md lists them."""

from pi_mmdet.core.errors import InputError

MEGABYTE = 1 << 20

#: BDD100K's largest label file is about 1.4 GB.
MAX_FILE_BYTES = 8192 * MEGABYTE
MAX_TABLE_BYTES = 512 * MEGABYTE
MAX_TABLE_CELLS = 50_000_000
MAX_TABLE_COLUMNS = 2_000
#: Distinct keys among the records of one JSON file.
MAX_KEYS = 500
MAX_NESTING = 1_000
#: Nine hours of video at 30 frames per second.
MAX_FRAMES = 1_000_000
MAX_IMAGE_PIXELS = 80_000_000
#: A name is repeated in every row, sentence and plot of a report.
MAX_NAME_CHARACTERS = 500

_MAX_PACKING_RATIO = 100
_ALWAYS_UNPACKED_BYTES = 64 * MEGABYTE


def max_unpacked_bytes(packed_bytes: int) -> int:
    """The limit on a compressed file's unpacked size. Indented JSON packs about 20 to 1, and a zip bomb 1,000 to 1."""
    return max(_ALWAYS_UNPACKED_BYTES, _MAX_PACKING_RATIO * packed_bytes)


def check_name(name: str, whose: str) -> None:
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(
            f"{whose} has a name of {len(name):,} characters, which starts {name[:40]!r}. "
            f"The limit is {MAX_NAME_CHARACTERS}: shorten it, or look for an unclosed quote."
        )
