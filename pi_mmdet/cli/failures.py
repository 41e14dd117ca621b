"""`pi-mmdet failures`: chosen rows of an audit's lists of people and of false positives, as a COCO file."""

import argparse
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.listed import CAUSE, CAUSES, CHANGES, FALSE_POSITIVE_KINDS, MISSED, OUTCOMES

if TYPE_CHECKING:
    import pandas as pd

    from pi_mmdet.core.result import Result

EXAMPLE = """\
pi-mmdet failures audit --group DS --out missed.json
pi-mmdet failures audit --change lost --out lost.json
pi-mmdet failures audit --outcome loose --kind loose,duplicate --where occluded=true --where 'h>=50' --out boxes.json"""

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audit", type=Path, metavar="AUDIT", help="an audit's folder, or its audit.json")
    add("--out", type=Path, required=True, metavar="FILE", help="the COCO file to write")
    add(
        "--outcome",
        type=_some_of((*OUTCOMES, *CAUSES)),
        action="extend",
        metavar="A,B",
        help=f"the people to export: {', '.join(OUTCOMES)} or all, or the missed ones by cause: {', '.join(CAUSES)} "
        f"(default, where nothing else is chosen: {MISSED})",
    )
    add(
        "--kind",
        type=_some_of(FALSE_POSITIVE_KINDS),
        action="extend",
        metavar="A,B",
        help=f"the false positives to export: {', '.join(FALSE_POSITIVE_KINDS)} or all (default: none)",
    )
    add(
        "--change",
        type=_some_of(CHANGES),
        action="extend",
        metavar="A,B",
        help=f"the people whom the run has {' or '.join(CHANGES)}, against the first run",
    )
    add("--unlabelled", action="store_true", help="the false positives, of any run, that may be people with no label")
    add("--group", action="append", default=[], help="only this group; may be given more than once")
    add("--run", help="the run, where the audit has several (default: the last)")
    add(
        "--where",
        type=_condition,
        action="append",
        default=[],
        metavar="CONDITION",
        help="a condition on a column, such as occluded=true or 'h>=50'; may be given more than once",
    )
    add("--images", type=Path, metavar="DIR", help="the images, for their paths and sizes (default: the audit's)")
    add("--image-size", type=_size, metavar="W,H", help="the images' size, where the labels do not give it")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    from pi_mmdet.audit.folder import AUDIT_FILE
    from pi_mmdet.audit.result import AuditResult
    from pi_mmdet.io.overwriting import check_file
    from pi_mmdet.report.views.coco import SIGNATURE

    path = args.audit / AUDIT_FILE if args.audit.is_dir() else args.audit
    result = AuditResult.load(path)
    run_name = _known("--run", args.run or result.runs[-1], result.runs)
    groups = [_known("--group", group, result.groups) for group in args.group]
    _check_choices(args, result.runs, run_name)
    outcomes = args.outcome or (() if args.kind or args.change or args.unlabelled else (MISSED,))
    wanted = {
        "changed" if args.change else "people": {"change": args.change, "outcome": outcomes},
        "false_positives": {"kind": args.kind},
        "unlabelled": {"run": result.runs if args.unlabelled else ()},
    }
    chosen = {}
    for name, choices in wanted.items():
        if not any(choices.values()):
            continue
        table = _table(result, name, path.parent)
        kept = table["run"].isin(result.runs if name == "unlabelled" else [run_name])
        for column, values in choices.items():
            if values:
                kept &= table[[column, CAUSE] if column == "outcome" else [column]].isin(values).any(axis=1)
        if groups:
            kept &= table["group"].isin(groups)
        for condition in args.where:
            kept &= _meets(table, f"{name}.csv", *next((one for one in condition if one[0] in table), condition[-1]))
        chosen[name] = table[kept]
    check_file(args.out, SIGNATURE, [path, *(path.with_name(f"{name}.csv") for name in wanted)])
    result.export_coco(args.out, *chosen.values(), images=args.images, image_size=args.image_size)
    counts = " and ".join(f"{name.replace('_', ' ')}: {len(rows):,}" for name, rows in chosen.items())
    whose = "" if list(chosen) == ["unlabelled"] else f", from the run {run_name!r}"
    print(f"Wrote {args.out}{whose} ({counts}).")
    return 0


def _check_choices(args: argparse.Namespace, runs: Sequence[str], run: str) -> None:
    if args.change and len(runs) == 1:
        raise InputError("--change compares two runs, and this audit has one. Audit both sets of detections together.")
    if args.change and run == runs[0]:
        raise InputError(f"--change compares a run with the first, which is {run!r}. Name a later one with --run.")
    if args.unlabelled and (args.group or args.run):
        raise InputError("--unlabelled lists the boxes of all runs, which have no group. Leave out --group and --run.")


def _table(result: "Result", name: str, folder: Path) -> "pd.DataFrame":
    if (table := getattr(result, name)) is not None:
        return table
    is_listed = result.false_positives is not None
    if name == "unlabelled" and is_listed and not result.unlabelled_counts and not result.caveats:
        raise InputError("No false positive of this audit looks like a person with no label, so there is no file.")
    flags = " and --no-gallery" if name in ("people", "changed") else ", --no-gallery and --partial-labels"
    raise InputError(f"{folder} has no {name}.csv from this audit. Run the audit again, without --no-people{flags}.")


def _known(flag: str, name: str, names: Sequence[str]) -> str:
    alike = [each for each in names if each.casefold() == name.casefold()]
    if not alike:
        raise InputError(f"{flag} {name!r} is not in this audit, which has: {', '.join(names) or 'none'}.")
    return name if name in alike else alike[0]


def _meets(table: "pd.DataFrame", where: str, name: str, sign: str, value: str) -> "pd.Series":
    from pandas import to_numeric

    if name not in table:
        raise InputError(f"--where: {where} has no column {name!r}. Its columns are: {', '.join(table.columns)}.")
    column = table[name].astype(float) if table[name].dtype.kind == "i" else table[name]
    if sign not in ("=", "!=") and column.dtype.kind != "f":
        # Codes such as `007` are kept as text, and can be binned all the same.
        numbers = to_numeric(column, errors="coerce").astype(float)
        column = numbers if numbers.notna().any() else column
    if column.dtype.kind == "f":
        try:
            return _COMPARISONS[sign](column, float(value))
        except ValueError:
            # A column with no value, as where no false positive has an owner, is read as numbers whatever it is for.
            if column.notna().any():
                raise InputError(f"--where: {name} holds numbers, and {value!r} is not one.") from None
    if sign not in ("=", "!="):
        raise InputError(f"--where: {name} holds text. Compare it with = or !=.")
    return _COMPARISONS[sign](column.astype(object).fillna("").astype(str).str.casefold(), value.casefold())


def _some_of(choices: Sequence[str]) -> Callable[[str], Sequence[str]]:
    def parse(text: str) -> Sequence[str]:
        names = text.lower().replace(",", " ").split()
        if names == ["all"]:
            return choices
        if not names or not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"{text!r} is unknown. Choose from {', '.join(choices)}, or all")
        return names

    return parse


def _condition(text: str) -> list[tuple[str, str, str]]:
    """Each reading as a column, a sign and a value. A column's own name may hold a sign, so the longest is first."""
    signs = [sign for sign in re.finditer(r"(<=|>=|!=|<|>|=)=?", text) if sign.start()]
    if not signs:
        raise argparse.ArgumentTypeError(f"{text!r} is not a condition such as occluded=true or h>=50")
    return [(text[: sign.start()].strip().lower(), sign[1], text[sign.end() :].strip()) for sign in reversed(signs)]


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d*)[,x]([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1280,720")
    return int(sides[1]), int(sides[2])
