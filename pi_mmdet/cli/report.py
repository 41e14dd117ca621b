"""`pi-mmdet report`: an audit's page, tables and figures, from its stored result."""

import argparse
import sys
import warnings
from pathlib import Path

from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import OPTIONS
from pi_mmdet.io.escaping import escaped

EXAMPLE = (
    "pi-mmdet report audit/audit.json\npi-mmdet report audit/audit.json --no-gallery --out for_review --export tex,pdf"
)

VERBOSE_HELP = "also print every slice and every finding"

_FORMATS = ("md", "csv", "tex", "svg", "pdf", "png")
_NO_GLYPH = "The font of the PDF and PNG figures lacks some characters of your names. The SVG figures show them all."
_OTHER_NAMES = {"markdown": "md", "latex": "tex"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audit", type=Path, metavar="AUDIT", help="an audit.json, or the folder that holds it")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write the page and summary.md (default: beside AUDIT)"
    )
    parser.add_argument("--images", type=Path, metavar="DIR", help="where the gallery's images are, if they have moved")
    parser.add_argument("--no-gallery", action="store_true", help="leave the pictures of people out")
    parser.add_argument(
        "--export",
        nargs="?",
        type=_formats,
        const=_FORMATS,
        default=(),
        metavar="FORMATS",
        help="also write tables (md, csv, tex) and figures (svg, pdf, png) into DIR/export; all six if none is named",
    )
    parser.add_argument("--about", metavar="FILE", help=f"{OPTIONS['about'].help} (default: the audit's)")
    parser.add_argument("--verbose", action="store_true", help=VERBOSE_HELP)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.audit.file import read_audit
    from pi_mmdet.audit.folder import AUDIT_FILE, redraw
    from pi_mmdet.report import terminal_text

    path = args.audit / AUDIT_FILE if args.audit.is_dir() else args.audit
    result = read_audit(path)
    if args.images is not None and not args.no_gallery and not result.examples:
        raise InputError(
            f"{path} holds no examples for a gallery. Run the audit again, with --images and without --no-gallery."
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        written = redraw(
            result,
            args.out or path.parent,
            stored=path,
            images=args.images,
            gallery=not args.no_gallery,
            formats=args.export,
            about=args.about,
        )

    print(terminal_text(result, verbose=args.verbose), end="\n\n")
    messages = [f"Left out of the gallery: {problem}" for problem in written.problems]
    messages += [_NO_GLYPH if str(each.message).startswith("Glyph") else str(each.message) for each in caught]
    for message in dict.fromkeys(messages):
        print(f"warning: {escaped(message)}", file=sys.stderr)
    print(f"Report: {written.page}")
    if written.exported:
        print(f"Tables and figures: {written.exported[0].parent} ({len(written.exported)} files)")
    return 0


def _formats(text: str) -> tuple[str, ...]:
    names = tuple(_OTHER_NAMES.get(name, name) for name in text.lower().replace(",", " ").split())
    if names == ("all",):
        return _FORMATS
    if not names or not set(names) <= set(_FORMATS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of formats. Choose from {','.join(_FORMATS)}")
    return names
