"""Writes what is made from the options' declarations: the signature of `pi_mmdet.audit`, and docs/options.md.

Run `python -m tools.dev.options` after you add or change an option. A test fails until you have.
"""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from pi_mmdet.core.option import Option, Section, flag_of, options_of
from pi_mmdet.core.options import OPTIONS
from pi_mmdet.fix.training.options import TrainingOptions

ROOT = Path(__file__).parents[2]
API, REFERENCE = ROOT / "pi_mmdet/audit/api.py", ROOT / "docs/options.md"
_LINE_LENGTH = 120
_FIRST_SECTION = "\n## "


def api_source(source: str, options: Iterable[Option]) -> str:
    """The module with its keywords and their descriptions written anew."""
    listed = list(options)
    keywords = "".join(f"    {one.name}: {one.annotation} = {one.default!r},\n" for one in listed).replace("'", '"')
    described = "".join(
        textwrap.fill(
            f"{one.name}: {one.help}.{f' By default: {one.unset}.' if one.unset else ''}",
            _LINE_LENGTH,
            initial_indent=" " * 8,
            subsequent_indent=" " * 12,
            break_on_hyphens=False,
        )
        + "\n"
        for one in listed
    )
    source = re.sub(r"(?s)(?<=\n    \*,\n).*?(?=\) -> )", lambda _: keywords, source, count=1)
    return re.sub(r"(?s)(?<=by name\.\n).*?(?=\n    Returns:)", lambda _: described, source, count=1)


def reference_page(page: str, options: Iterable[Option]) -> str:
    """The page with its introduction kept, and a table for each section."""
    listed, parts = list(options), [page.partition(_FIRST_SECTION)[0]]
    for section in Section:
        rows = [row for one in listed if one.section is section for row in _rows(one)]
        title = section.value[0].upper() + section.value[1:]
        parts.append("\n".join([f"{title}\n", "| Flag | Meaning | Default |", "|---|---|---|", *rows, ""]))
    return _FIRST_SECTION.join(parts)


def _rows(one: Option) -> list[str]:
    value = "" if one.is_switch else f" {one.metavar or one.name.upper()}"
    choices = f": {', '.join(f'`{choice}`' for choice in one.choices)}" if one.choices else ""
    rows = [] if one.default is True else [f"| `{one.flag}{value}` | {one.help}{choices} | {one.shown_default} |"]
    return [*rows, f"| `{flag_of(f'no_{one.name}')}` | {one.off} | |"] if one.off else rows


def generated() -> dict[Path, str]:
    return {
        API: api_source(API.read_text(), OPTIONS.values()),
        REFERENCE: reference_page(REFERENCE.read_text(), (OPTIONS | options_of(TrainingOptions)).values()),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
