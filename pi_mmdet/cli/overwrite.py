"""The flag of every command that writes files. `main` applies it."""

import argparse

from pi_mmdet.cli.flags import add_flag
from pi_mmdet.core.options import OPTIONS


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, OPTIONS["overwrite"])
