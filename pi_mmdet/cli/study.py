"""`pi-mmdet study`."""

import argparse
from pathlib import Path

from pi_mmdet.cli.cfg_options import add_cfg_options, read_cfg_options
from pi_mmdet.cli.overwrite import add_overwrite
from pi_mmdet.shipped import CONFIGS, find_config

EXAMPLE = """\
pi-mmdet study configs/studies/paper.py --dry-run
pi-mmdet study paper --only table6 --cfg-options seeds=[0,1,2] executor.cluster=slurm
pi-mmdet study synthetic"""
A_JOB_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a study's config file, or the name of a shipped one: paper, synthetic")
    parser.add_argument("--dry-run", action="store_true", help="check the data, and list the outputs and the jobs")
    parser.add_argument(
        "--only", action="append", default=[], metavar="A,B", help="run only the jobs that these outputs need"
    )
    parser.add_argument("--work-dir", help="where jobs and results go (default: work_dirs/<config name>)")
    add_cfg_options(parser, "override settings of the study; options.KEY=VALUE applies to every model's config")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> int:
    path = _find_study(args.config)
    options = read_cfg_options(args)
    only = [name for names in args.only for name in names.split(",")]

    from pi_mmdet.study.running import dry_run, load_design, run_study

    design = load_design(path, options, args.work_dir)
    if args.dry_run:
        dry_run(design, only)
        return 0
    plan = run_study(design, only)
    return 0 if all(job.done for job in plan.jobs(design.output_names(only))) else A_JOB_FAILED


def _find_study(name: str) -> Path:
    """A shipped study may be named without its folder."""
    shipped = {path.stem: path for path in (CONFIGS / "studies").glob("*.py")}
    return shipped[name] if name in shipped and not Path(name).is_file() else find_config(name)
