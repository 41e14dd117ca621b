"""The flag of every command that writes files. `main` applies it."""

import argparse


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="let the outputs replace an input, or a file that this command did not write",
    )
