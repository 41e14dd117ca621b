"""The plan in the terminal: the outputs, their jobs, and the disk space that they need."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning.plan import Plan
from pi_mmdet.study.planning.schema import Counts

_NOUNS = {"training": ("training", "trainings"), "inference": ("pass of inference", "passes of inference")}


def describe(plan: Plan, outputs: Sequence[str]) -> str:
    """Each output with its jobs, each model with its trainings, the data, and what is left to do."""
    design = plan.design
    listed = []
    for name in outputs:
        output, jobs = design.study.outputs[name], plan.jobs([name])
        empty = "needs only the labels" if isinstance(output, Counts) else "no job can fill it"
        listed.append((output.title, f"({name})", _tally(jobs) if jobs else empty))

    trainings: dict[str, dict[Job, None]] = {}
    variants = dict.fromkeys(each for name in outputs for each in design.variants_of(design.study.outputs[name]))
    jobs = plan.jobs(outputs)
    for variant in variants:
        if own := [job for job in plan.trainings_of(variant) if job in jobs]:
            trainings.setdefault(variant.name.split("/")[0], {}).update(dict.fromkeys(own))

    data = dict.fromkeys(
        f"{each.source.labels}: {len(each.labels.images):,} images; "
        + ", ".join(f"{group} {each.people(group):,}" for group in each.layout().groups or ["all"])
        for each in plan.data_sets
    )
    blocks = [
        [design.title + (" (synthetic data)" if plan.synthetic else ""), f"in {plan.work_dir}"],
        ["Outputs:", *_aligned(listed)],
        ["Models:", *_aligned([(name, _tally(list(own))) for name, own in trainings.items()])] if trainings else [],
        ["People to score:", *(f"  {line}" for line in data)] if data else [],
        [summary(plan, outputs)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def summary(plan: Plan, outputs: Sequence[str]) -> str:
    jobs = plan.jobs(outputs)
    if not jobs:
        return "No job to run."
    if all(job.done for job in jobs):
        return f"In all: {_tally(jobs)}. Nothing is left to run."
    needed, free = disk_needed(plan, outputs)
    return f"In all: {_tally(jobs)}.\nDisk: the rest needs about {_size(needed)}, and {_size(free)} is free."


def disk_needed(plan: Plan, outputs: Sequence[str]) -> tuple[int, int]:
    """The bytes that the jobs still to do will write, and the bytes free. Downloads go to torch's cache, not here."""
    left = [job for job in plan.jobs(outputs) if not job.done]
    written = [path for job in left if job.kind == "training" for path in map(Path, job.checkpoints) if path.exists()]
    needed = sum(job.disk_bytes for job in left) - sum(path.stat().st_size for path in written)
    nearest = next(folder for folder in (plan.work_dir, *plan.work_dir.parents) if folder.exists())
    return max(needed, 0), shutil.disk_usage(nearest).free


def _tally(jobs: Sequence[Job]) -> str:
    total, done = Counter[str](job.kind for job in jobs), Counter[str](job.kind for job in jobs if job.done)
    counts = {kind: total[kind] for kind in _NOUNS if total[kind]}
    return ", ".join(f"{count} {_NOUNS[kind][count != 1]} ({done[kind]} done)" for kind, count in counts.items())


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
