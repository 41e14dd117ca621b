"""A study from its config to its page."""

import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from pi_mmdet.core.errors import InputError
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.escaping import escaped
from pi_mmdet.io.overwriting import check_file
from pi_mmdet.plugins.running.configuration import blaming_config, load_config
from pi_mmdet.render.text import wrapped
from pi_mmdet.shipped import find_config
from pi_mmdet.study.execution.executors import run_jobs
from pi_mmdet.study.execution.locks import holding
from pi_mmdet.study.execution.progress import StudyProgress
from pi_mmdet.study.jobs import Job
from pi_mmdet.study.own_code import refuse_changed_code
from pi_mmdet.study.planning import listing
from pi_mmdet.study.planning.design import StudyDesign, make_design
from pi_mmdet.study.planning.digests import FileDigests, key_of
from pi_mmdet.study.planning.plan import Plan
from pi_mmdet.study.planning.schema import Executor
from pi_mmdet.study.results.cells import Cells
from pi_mmdet.study.results.folder import check_folder
from pi_mmdet.study.results.terminal import table_text
from pi_mmdet.synthetic import write_dataset

_DIGESTS_FILE = "digests.json"


def load_design(
    name: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
) -> StudyDesign:
    """A study by path or by shipped name, with `options` applied as `--cfg-options` applies them."""
    config = load_config(name, work_dir=work_dir)
    with blaming_config("--cfg-options cannot be applied"):
        config.merge_from_dict(dict(options or {}))
        content = config.to_dict()
        for option, value in (options or {}).items():
            _put_last(content, option, value)
    return make_design(find_config(name), content)


def _put_last(content: dict[str, Any], option: str, value: Any) -> None:
    """Options apply in order. Move an override to the end, so that a later option of the config cannot undo it."""
    if parts := re.fullmatch(r"(?:models\.([^.]+)\.)?options\.(.+\..+)", option):
        owner = content["models"][parts[1]] if parts[1] else content
        if owner and owner.get("options"):
            owner["options"].pop(parts[2], None)
            owner["options"][parts[2]] = value


def dry_run(design: StudyDesign, only: Sequence[str] = ()) -> Plan:
    """Print what the study would do. Nothing is written to its folder."""
    outputs, work_dir = design.output_names(only), _work_dir(design)
    with tempfile.TemporaryDirectory(prefix="pi-mmdet-dry-run-") as scratch:
        data_root = _synthetic_data(design, work_dir, draw_in=Path(scratch))
        plan = Plan(design, work_dir, FileDigests(work_dir / _DIGESTS_FILE), data_root)
    print(listing.describe(plan, outputs), flush=True)
    _warn(plan, outputs)
    return plan


def run_study(design: StudyDesign, only: Sequence[str] = ()) -> Plan:
    """Run the jobs that are not done, and write the results. A job that failed is tried again."""
    outputs, work_dir = design.output_names(only), _work_dir(design)
    with claimed(work_dir) as digests:
        check_folder(work_dir, design.study.outputs)
        plan = Plan(design, work_dir, digests, _synthetic_data(design, work_dir, draw_in=work_dir))
        plan.require_data(outputs)
        # The page shows every output, and not only those that were asked for.
        refuse_changed_code(plan.jobs(design.study.outputs))
        digests.save()
        print(listing.summary(plan, outputs), flush=True)
        _warn(plan, outputs)
        finish_jobs(plan.jobs(outputs), design.study.executor, work_dir)
        _show(plan, outputs)
    return plan


def finish_jobs(jobs: Iterable[Job], executor: Executor, work_dir: Path) -> None:
    """Run those that are not done, and show their progress."""
    if left := [job for job in jobs if not job.done]:
        with _kill_interrupts(), closing(StudyProgress(left)) as progress:
            run_jobs(left, executor, work_dir, progress.update)


@contextmanager
def _kill_interrupts() -> Iterator[None]:
    """A plain `kill` then stops the jobs, as Ctrl-C does."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def _show(plan: Plan, outputs: Sequence[str]) -> None:
    # Only now, because matplotlib would slow a dry run.
    from pi_mmdet.study.results import page

    cells = Cells(plan)
    sections = page.build_sections(cells)
    report = page.write_results(sections, cells)
    for section in sections:
        if section.name in outputs and section.table:
            print(
                "",
                section.output.title,
                table_text(section.table),
                *map(wrapped, section.conclusions),
                sep="\n",
            )
    for warning in cells.warnings:
        print(f"warning: {escaped(warning)}", file=sys.stderr)
    print(f"\n{page.status(plan)}\nReport: {report}")


def _warn(plan: Plan, outputs: Sequence[str]) -> None:
    warnings = plan.warnings(outputs)
    needed, free = listing.disk_needed(plan, outputs)
    if needed > free:
        warnings.append(
            "The disk is too small for the jobs left. Choose another --work-dir, or run a part with --only."
        )
    for warning in warnings:
        print(f"warning: {escaped(warning)}", file=sys.stderr)


def _work_dir(design: StudyDesign) -> Path:
    folder = Path(str(design.study.work_dir)).expanduser().resolve()
    if folder.is_file():
        raise InputError(f"The study's folder {folder} is a file. Give another with --work-dir.")
    return folder


@contextmanager
def claimed(work_dir: Path) -> Iterator[FileDigests]:
    """Keep other studies out of a folder, and give the hashes that are stored in it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(holding(work_dir / "lock", wait=False))
        except BlockingIOError:
            raise InputError(
                f"Another study is running in {work_dir}. Wait for it, or give this one another --work-dir. "
                "--dry-run shows how far it is."
            ) from None
        check_file(work_dir / _DIGESTS_FILE, rb'\{"version": \d+, "files": ')
        yield FileDigests(work_dir / _DIGESTS_FILE)


def _synthetic_data(design: StudyDesign, work_dir: Path, draw_in: Path) -> Path | None:
    """The study's own scenes: those in its folder, or else new ones."""
    if design.study.synthetic_data is None:
        return None
    options = msgspec.structs.asdict(design.study.synthetic_data)
    name = Path("synthetic_data", key_of(options))
    if (work_dir / name / "complete").exists():
        return work_dir / name
    write_dataset(draw_in / name, **options)
    write_files({draw_in / name / "complete": ""})
    return draw_in / name
