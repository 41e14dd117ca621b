"""MMDetection's `--cfg-options`, which `train`, `test` and `study` take."""

import argparse
from typing import Any

from pi_mmdet.core.errors import InputError


def add_cfg_options(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=summary)


def read_cfg_options(args: argparse.Namespace) -> dict[str, Any]:
    """A malformed option is refused before the slow import of MMDetection."""
    if bare := [option for option in args.cfg_options if "=" not in option]:
        raise InputError(f"--cfg-options takes KEY=VALUE with no spaces, and was given {bare[0]!r}.")

    from pi_mmdet.plugins.running.configuration import parse_options

    return parse_options(args.cfg_options)
