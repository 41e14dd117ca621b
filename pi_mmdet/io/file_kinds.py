"""Tell what a file is by its first bytes."""

import re

_START_BYTES = 65_536
_KINDS = {
    rb"MATLAB \d": "a MATLAB file",
    rb"PAR1": "a Parquet table",
    rb"ARROW1|\xff\xff\xff\xff.{3}\0": "an Arrow table",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}": "an image",
    rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3": "a video",
    rb".{257}ustar|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh[1-9]1AY": "an archive that must be unpacked first",
    rb".{4}\0{4}.{4}\n": "a TFRecord file",
}


def ascii_start(data: bytes) -> str:
    """A file's start, good only for recognising a format by its ASCII, in any encoding and with any line ends."""
    start = data[:_START_BYTES].translate(None, b"\0").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
    return re.sub("\r\n?", "\n", start).lstrip()


def binary_kind(data: bytes) -> str | None:
    """What the file is, such as "a MATLAB file", or None if it is of no binary format that is known here."""
    return next((kind for start, kind in _KINDS.items() if re.match(start, data, re.DOTALL)), None)
