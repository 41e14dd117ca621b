"""How far the study is, and the time left."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta

from pi_mmdet.io.escaping import escaped_lines
from pi_mmdet.io.progress import progress_bar
from pi_mmdet.study.jobs import Job

_LOG_FILE_SECONDS = 60


class StudyProgress:
    """A line as each job ends, and a bar over all the work. A log file gets a line a minute in place of the bar."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._ended: set[Job] = set()
        # Work done before a kill must not count towards this run's speed.
        self._total, self._initial = sum(job.work for job in jobs), self._behind()
        self._started = self._logged_at = time.monotonic()
        self._bar = progress_bar()
        self._task = self._bar.add_task("", total=self._total)
        self._bar.start()

    def update(self) -> None:
        for job in self._jobs:
            if job not in self._ended and (outcome := _outcome(job)):
                self._ended.add(job)
                line = f"[{len(self._ended)}/{len(self._jobs)}] {job.name}: {outcome}"
                print(escaped_lines(line, "  "), file=sys.stderr)
        behind, now = self._behind(), time.monotonic()
        text = f"{behind / self._total:.0%} of the work in {_duration(now - self._started)}"
        if behind > self._initial:
            left = (now - self._started) * (self._total - behind) / (behind - self._initial)
            text += f", about {_duration(left)} left"
        if not self._bar.disable:
            self._bar.update(self._task, completed=behind, description=text)
        elif now - self._logged_at >= _LOG_FILE_SECONDS:
            self._logged_at = now
            print(text, file=sys.stderr)

    def close(self) -> None:
        self._bar.stop()

    def _behind(self) -> float:
        return sum(job.work * (1 if job in self._ended else job.progress) for job in self._jobs)


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds))).removeprefix("0:")


def _outcome(job: Job) -> str | None:
    if record := job.record:
        return f"FAILED: {record.error}" if record.error else f"done in {_duration(record.seconds)}"
    return "skipped, as its training failed" if job.training and job.training.error else None
