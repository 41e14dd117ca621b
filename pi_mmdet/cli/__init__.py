"""The `pi-mmdet` command.

Each command is a module with `EXAMPLE`, `add_arguments(parser)` and `run(args) -> int`. A module imports anything
heavy inside `run`, so that `--help` answers at once.
"""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.guest import as_guest
from pi_mmdet.core.version import __version__
from pi_mmdet.io.escaping import escaped, escaped_lines, escaping_stdout
from pi_mmdet.io.overwriting import overwriting

COMMANDS = {
    "demo": "train and audit a small detector on synthetic street scenes",
    "train": "train a detector from an MMDetection config",
    "test": "run a checkpoint on a data set, and audit it",
    "predict": "run any detector on images, and save its detections of people",
    "audit": "test whether a detector's output serves some groups worse",
    "fix": "try the remedies, and hand back one that is shown to work",
    "stress": "test whether darker, blurred or noisy images open a gap",
    "report": "draw an audit's page, tables and figures again",
    "failures": "export missed people and false positives as a COCO file",
    "plan": "say how many labelled people a gap needs",
    "study": "run many trainings and audits, and tabulate them",
    "annotate": "prepare, serve and export labelling tasks",
    "votes": "merge labellers' votes into a group table",
    "doctor": "check the install and a data set's layout",
}
GATE_FAILED = 1
BAD_INPUT = 2
#: `EX_SOFTWARE` of sysexits.h. Python's own status for a crash is 1, which is a failed gate's.
CRASHED = 70
INTERRUPTED = 130
BROKEN_PIPE = 141
#: What other commands import, and requirements-audit.txt leaves out.
_OPTIONAL_PACKAGES = (
    *("torch", "torchvision", "mmdet", "mmengine", "mmcv", "cv2", "pycocotools", "huggingface_hub", "safetensors"),
    *("flask", "waitress", "portalocker", "submitit"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. `pi_mmdet.__main__` has what suits only a process of our own."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    name = " ".join(["pi-mmdet", *(word for word in arguments[:1] if word in COMMANDS)])
    try:
        args = build_parser(arguments[0] if arguments else None).parse_args(arguments)
        with as_guest(), escaping_stdout(), overwriting(getattr(args, "overwrite", False)):
            return int(import_module(f"{__name__}.{args.command}").run(args))
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (InputError, OSError) as error:
        print(f"{name}: error: {escaped_lines(str(error), '  ')}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"\n{name}: interrupted", file=sys.stderr)
        return INTERRUPTED
    except MemoryError:
        print(f"{name}: error: the memory ran out. Free some, or use a larger machine.", file=sys.stderr)
        return CRASHED
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _OPTIONAL_PACKAGES:
            advice = "Install pi_mmdet again, with its dependencies: an audit-only install leaves it out."
            print(f"{name}: error: {error.name} is not installed. {advice}", file=sys.stderr)
            return BAD_INPUT
        print(escaped_lines(traceback.format_exc()), end="", file=sys.stderr)
        print(f"{name}: crashed. This is a fault in the program or its install, and no result.", file=sys.stderr)
        return CRASHED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(escaped(message))


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """The parser, with the arguments of the chosen command alone: the others' modules are not imported."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="pi-mmdet",
        description="Does this detector miss some groups of people more than others, and is that real or noise?",
        epilog="example:\n  pi-mmdet audit labels.json detections.json --groups skin_tone.csv --out audit",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"pi-mmdet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, formatter_class=layout)
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            command.epilog = "example:\n" + "\n".join(f"  {line}" for line in module.EXAMPLE.splitlines())
            module.add_arguments(command)
    return parser
