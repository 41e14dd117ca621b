"""The style of our figures, and their files. Importing this module loads matplotlib, though never pyplot."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from pi_mmdet.render.palette import INK, MUTED, RULE, Style
from pi_mmdet.render.templating import data_address

FIGURE_FORMATS = ("svg", "pdf", "png")

_STYLE: dict[Any, Any] = {
    # DejaVu comes with matplotlib, and stands in for a font or a character that is missing.
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    # A group may be called `$5 to $10`.
    "text.parse_math": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    # With a fixed title position, matplotlib need not measure every tick label.
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    "svg.fonttype": "none",
    # With these the same result gives the same bytes, and a PDF has the TrueType fonts that publishers ask for.
    "svg.hashsalt": "pi_mmdet",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}
_UNDATED: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}


@contextmanager
def figure_style() -> Iterator[None]:
    """Build figures inside this block. A user's own matplotlib settings do not affect them, and are left unchanged."""
    defaults = {key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE):
        yield


def line_style(style: Style) -> dict[str, Any]:
    """The keywords of `Axes.plot` for a group's line."""
    return {"color": style.colour, "linestyle": (0, style.dashes) if style.dashes else "-", "marker": style.marker}


def plain_label(text: str, longest: int = 48) -> str:
    """A name as a figure's label: on one line, with nothing that XML forbids, and cut in the middle if it is long."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def figure_bytes(figure: Figure, suffix: str, *, crop: bool = False) -> bytes:
    """A figure's file. `crop` fits the edges to its labels and legend, and takes twice as long."""
    content = io.BytesIO()
    with figure_style(), warnings.catch_warnings():
        if suffix == "svg":
            # Text stays text in an SVG, and the reader's own fonts draw it.
            warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure.savefig(content, format=suffix, metadata=_UNDATED[suffix], bbox_inches="tight" if crop else None)
    return content.getvalue()


def figure_address(figure: Figure, *, crop: bool = False) -> str:
    """A figure as the `src` of an `<img>`."""
    return data_address(figure_bytes(figure, "svg", crop=crop), "image/svg+xml")


def figure_files(
    figure: Figure, folder: Path, name: str, formats: Iterable[str] = FIGURE_FORMATS
) -> dict[Path, str | bytes]:
    """The figure's files, ready for `atomic.write_files`."""
    return {folder / f"{name}.{suffix}": figure_bytes(figure, suffix, crop=True) for suffix in formats}
