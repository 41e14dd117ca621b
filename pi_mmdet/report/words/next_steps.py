"""What to try next: from what the audit measured in its last run to a remedy and its command."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pi_mmdet.core.listed import free_names
from pi_mmdet.core.metrics import ADJUSTED, MISS_RATE, TRACK_METRICS, is_rate
from pi_mmdet.core.names import Bin, Trait, plain_number
from pi_mmdet.core.option import flag_of
from pi_mmdet.core.options import FIX_OPTIONS
from pi_mmdet.core.result import ErrorKind, Result, Verdict
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.factors import BUILT_IN, PHOTOMETRIC
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS
from pi_mmdet.render.numbers import is_defined, points
from pi_mmdet.report import evidence
from pi_mmdet.report.evidence import ShownGap
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import METRIC_NAMES, NO_CLIPS, claim

#: A kind of error that is no part of a gap gets a step once it befalls this share of a group.
COMMON_ERROR = 0.05
#: The attributes that an audit computes, and that people.csv therefore lacks.
_UNLISTED = {*BUILT_IN, *PHOTOMETRIC}
_ERRORS: dict[ErrorKind, tuple[str, str]] = {
    "undetected": ("Misses with no detection", "have no detection at any score"),
    "low_score": ("Misses with a low score", "are detected only below the confidence threshold"),
    "loose": ("Loose boxes", "are found, but with an IoU under 0.75"),
}
_REMEDIES: dict[ErrorKind, str] = {
    "undetected": (
        "No threshold recovers them, unless the detections were saved only down to a high score. Look at what they "
        "have in common, and add training images like them. We have not measured how much that helps."
    ),
    "loose": (
        "A lower threshold does not tighten a box. Look at these people first, since the ground truth may be the loose "
        "one, or may follow another convention than the training data. We have measured no remedy for loose boxes."
    ),
}
_RETRAINING = (
    "No way of retraining is sure to close such a gap, so test the one that you try. Whatever you change, audit the "
    "new model against this one, with a gate on what any group loses."
)
_FIX = (
    "This command tries remedies at equal false positives per image, and hands back one only if it is shown to help "
    "the worst-served group and no other is shown to lose. It tries more with --model and --images in place of the "
    "detections, and with --train it also retrains an MMDetection model."
)


@dataclass(frozen=True)
class Step:
    """`seen` is what the audit measured. In `commands`, a word in capitals is for the reader to fill in."""

    key: str
    title: str
    seen: str
    remedy: str
    commands: tuple[str, ...] = ()


def next_steps(result: Result, lookup: Lookup) -> list[Step]:
    """The steps that the data call for. What bears on a gap comes first."""
    advisor = _Advisor(result, lookup)
    of_gap, common = advisor.errors()
    steps = [advisor.tracks(), advisor.more_people(), advisor.one_slice(), *of_gap, advisor.cause()]
    steps += [advisor.fix(), advisor.retraining(), *common]
    return list(filter(None, steps))


def placeholders(result: Result, steps: list[Step]) -> str:
    """What the words in capitals stand for, in the commands that have any."""
    meanings = {
        "AUDIT": "the folder of this audit",
        "LABELS": "this audit's ground truth",
        "DETECTIONS": "this model's detections",
        "OPTIONS": "this audit's groups and other options",
        "GROUPS": "this audit's options for its groups, its threshold and reading its files",
        "WIDTH,HEIGHT": "the size of the images in pixels",
        "RETRAINED": "the new model's detections",
    }
    words = {word for step in steps for command in step.commands for word in command.split()}
    said = [f"{word} is {meaning}." for word, meaning in meanings.items() if word in words]
    whose = [f"These steps are for {result.runs[-1]}, the last model."] if len(result.runs) > 1 else []
    return " ".join([*whose, *(["Run the commands where you ran the audit."] if words else []), *said])


def failures_command(result: Result, options: Sequence[str], name: str) -> str:
    size = [] if result.has_image_sizes or result.settings.images else ["--image-size", "WIDTH,HEIGHT"]
    return _command("failures", "AUDIT", *options, *size, "--out", f"failures_{name}.json")


class _Advisor:
    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, self._settings, self._run = result, lookup, result.settings, result.runs[-1]
        self._names = result.names
        shown = evidence.shown_gaps(result, self._run)
        self._of_tracks = next((gap for gap in shown if gap.metric in TRACK_METRICS), None)
        self._shown = [gap for gap in shown if not is_rate(gap.metric) and gap.metric not in TRACK_METRICS]
        whole = [gap for gap in self._shown if gap.slice == ALL]
        # The worst group's gap with the reference is preferred, since only those gaps are explained and adjusted.
        explained = [gap for gap in whole if gap.worse == whole[0].worse and gap.gap in lookup.gaps]
        self._whole = next(iter(explained or whole), None)

    def tracks(self) -> Step | None:
        if (gap := self._of_tracks) is None:
            return None
        where = "" if gap.slice == ALL else f"Where {self._names.slice(gap.slice)}, "
        seen = f"{where}{self._name(gap.worse)} {claim(gap.metric)} than {self._name(gap.better)}."
        remedy = (
            "Look at the frames in which these people are missed, and check whether the groups' tracks differ in "
            "length or in how they begin. We have not measured a remedy for this."
        )
        return Step("tracks", "Tracks", seen, remedy, self._failures("missed", gap.worse, "tracks"))

    def more_people(self) -> Step | None:
        verdicts = evidence.primary_verdicts(self._result, self._run)
        if verdicts and self._result.resampled.basis == "unknown":
            return Step("people", "Unknown clips", "There is no verdict.", NO_CLIPS)
        small = [verdict for verdict in verdicts if verdict.status == "too_few"]
        # Where a finding has settled a pair of groups, more people would only show the gap a second time.
        settled = {gap.gap for gap in self._shown if gap.slice == ALL}
        wide = [one for one in verdicts if evidence.is_inconclusive(one, self._settings) and one.gap not in settled]
        if not (small or wide):
            return None
        limit = evidence.gap_that_matters(self._settings)
        lacks = evidence.lacking(self._result) if small else "people"
        seen = [f"{self._gaps(small)} too few {lacks} for a verdict."] if small else []
        if not wide and lacks != "people":
            remedy = (
                f"Label people in more {lacks}: each group needs at least {FEWEST_CLUSTERS}. More people in the same "
                f"{lacks} would not give a verdict."
            )
            return Step("people", f"Too few {lacks}", seen[0], remedy)
        seen += [f"{self._gaps(wide)} too few people to rule out a gap of {limit:g} points."] if wide else []
        remedy = "Label more people, above all in the smaller groups. This command estimates how many."
        if self._result.resampled.is_clustered:
            remedy += f" Take them from new {self._result.resampled.unit}, since more from the same ones add little."
        audit = ["AUDIT"] if self._settings.resamples else []
        command = _command("plan", *audit, "--gap", f"{max(limit, 0.01):g}")
        return Step("people", "Too few people", " ".join(seen), remedy, (command,))

    def one_slice(self) -> Step | None:
        if not (apart := [gap for gap in self._shown if gap.slice != ALL and self._stands_out(gap)]):
            return None
        gap = max(apart, key=lambda one: one.low)
        seen = (
            f"Where {self._names.slice(gap.slice)}, {self._name(gap.worse)} is {points(gap.size)} points of "
            f"{METRIC_NAMES[gap.metric]} worse off than {self._name(gap.better)}, which is more than in the whole set."
        )
        remedy = (
            "Look at the failures there, and add training images of that group in those conditions. "
            "We have not measured how much that helps."
        )
        if gap.discovered:
            remedy += " A search chose this slice, so expect a smaller gap on new images."
        traits = self._names.slices[gap.slice].traits if gap.slice in self._names.slices else ()
        if self._settings.listed and (unlisted := [one.attribute for one in traits if one.attribute in _UNLISTED]):
            remedy += f" people.csv has no column for {listed(unlisted)}, so this command does not filter by it."
        conditions = [each for trait in traits if trait.attribute not in _UNLISTED for each in _conditions(trait)]
        outcomes = "missed" if gap.metric == MISS_RATE else "missed,loose"
        return Step("slice", "One slice", seen, remedy, self._failures(outcomes, gap.worse, "slice", conditions))

    def errors(self) -> tuple[list[Step], list[Step]]:
        """The steps for the kinds of error that are part of the gap, and for those that are merely common."""
        of_gap, common = [], []
        for kind, (title, befalls) in _ERRORS.items():
            if excess := self._excess(kind):
                worse, better = excess
                seen = f"{self._share(worse)} {befalls}, against {points(better.value)}% in {self._name(better.group)}."
                of_gap.append((worse.value - better.value, Step(kind, title, seen, *self._remedy(kind, worse.group))))
            elif (rows := [row for row in self._rows(kind) if not row.too_few]) and (
                worst := max(rows, key=lambda row: row.value)
            ).value >= COMMON_ERROR:
                least = min(row.value for row in rows)
                seen = f"{self._share(worst)} {befalls}."
                if len(rows) > 1:
                    seen = f"From {points(least)}% to {points(worst.value)}% of a group's people {befalls}."
                common.append((worst.value, Step(kind, title, seen, *self._remedy(kind, ALL))))
        first, then = ([step for _, step in sorted(steps, key=lambda one: -one[0])] for steps in (of_gap, common))
        return first, then

    def cause(self) -> Step | None:
        if self._whole is None or self._settings.adjust:
            return None
        candidates = self._result.confounders
        candidates = candidates[(candidates["run"] == self._run) & (candidates["gap"] == self._whole.gap)]
        caused = candidates["miss_rate_explained" if self._whole.metric == MISS_RATE else "explained"]
        gap = self._lookup.row(self._run, self._whole.gap, self._whole.metric)
        if gap is None:
            return None
        # An attribute is worth a step where its mix alone would cause a quarter of the gap. `--adjust` cannot name
        # one with a comma, and three can make more strata than it takes.
        likely = candidates[(caused / gap.value >= 0.25) & ~candidates["spec"].str.contains(",")][:2]
        if likely.empty:
            return None
        name = self._names.gap(self._whole.gap)
        seen = f"The groups differ in {listed(likely['attribute'].tolist())}, which could cause part of the gap {name}."
        remedy = "Measure the gap at an equal mix before you retrain. This explains a gap, and does not remove it."
        command = self._audit(_option("--adjust", ",".join(likely["spec"])), out="audit_adjusted")
        return Step("cause", "A possible cause", seen, remedy, (command,))

    def fix(self) -> Step | None:
        if self._whole is None or self._settings.partial_labels:
            return None
        files, given = self._inputs()
        taken, is_taken = [], True
        for word in given if self._result.arguments else ("GROUPS", *given[1:]):
            # No value starts with a dash, unless `=` joins it to its flag.
            is_taken = word.partition("=")[0] in map(flag_of, FIX_OPTIONS) if word.startswith("-") else is_taken
            taken += [word] if is_taken else []
        private = [] if self._settings.listed else ["--no-gallery"]
        seen = f"{self._name(self._whole.worse)} is served worse than {self._name(self._whole.better)}."
        return Step("fix", "Try the remedies", seen, _FIX, (_command("fix", *files, *taken, *private, "--out", "fix"),))

    def retraining(self) -> Step | None:
        if self._whole is None:
            return None
        seen = (
            f"{self._name(self._whole.worse)} is served worse than {self._name(self._whole.better)} in the whole set."
        )
        adjusted = self._lookup.row(self._run, self._whole.gap, ADJUSTED.get(self._whole.metric, ""))
        if adjusted is not None and adjusted.low < 0 < adjusted.high:
            seen += (
                f" At an equal mix of {listed(self._settings.adjust)}, the gap's interval includes 0, so those "
                "conditions may be the thing to fix."
            )
        limit = f"{evidence.gap_that_matters(self._settings):g}"
        compare = self._audit(["--max-drop", limit], out="audit_retrained", more=("RETRAINED",))
        return Step("retraining", "Retraining", seen, _RETRAINING, (compare,))

    def _remedy(self, kind: ErrorKind, group: str) -> tuple[str, tuple[str, ...]]:
        if kind != "low_score":
            return _REMEDIES[kind], self._failures(kind, group, kind)
        remedy = (
            "A lower threshold, the same for everyone, recovers them at the cost of more false positives. "
            "It does not change how well people are boxed."
        )
        if chosen := next((each for each in self._result.thresholds if each.run == self._run), None):
            if chosen.score is None:
                return f"{remedy} No threshold could be shown to meet your target of {chosen.target:g}%.", ()
            remedy += f" The threshold {chosen.score:g} meets your target. Check it on other images, then deploy it."
            return remedy, (self._audit(["--score", f"{chosen.score:g}"], out="audit_threshold"),)
        if any(row.too_few for row in self._rows(MISS_RATE)):
            return f"{remedy} The audit can choose one once every group has enough data.", ()
        # No threshold gets a miss rate below the share of people with no detection, so the target lies above that.
        floor = max(row.high if is_defined(row.high) else row.value for row in self._rows("undetected"))
        now = max(row.value for row in self._rows(MISS_RATE))
        if (target := math.ceil(50 * (floor + now))) >= 100 * now or floor >= now:
            return f"{remedy} This sample is too small to show that one lowers the highest miss rate.", ()
        remedy += f" This command finds the threshold for a miss rate under {target}%, if there is one."
        return remedy, (self._audit(["--target-miss-rate", str(target)], out="audit_threshold"),)

    def _excess(self, kind: ErrorKind) -> tuple[Any, Any] | None:
        """The rows of the gap's two groups, if the interval shows that the worse one has more of this error."""
        if (gap := self._whole) is None:
            return None
        worse, better = (self._lookup.row(self._run, group, kind) for group in (gap.worse, gap.better))
        if worse is None or better is None or worse.value <= better.value:
            return None
        difference = self._lookup.row(self._run, gap.gap, kind)
        is_shown = worse.low > better.high if difference is None else difference.low * difference.high > 0
        return (worse, better) if is_shown else None

    def _stands_out(self, gap: ShownGap) -> bool:
        """A gap that is everywhere is also a finding in each large slice, and is not that slice's fault."""
        whole, own = (self._lookup.row(self._run, gap.gap, gap.metric, name) for name in (ALL, gap.slice))
        if gap.discovered or whole is None or own is None:
            return gap.discovered
        return bool(gap.low > math.copysign(1, own.value) * whole.value)

    def _rows(self, metric: str) -> list[Any]:
        rows = (self._lookup.row(self._run, group, metric) for group in self._result.groups or (ALL,))
        return [row for row in rows if row is not None and is_defined(row.value)]

    def _failures(self, outcomes: str, group: str, name: str, conditions: Sequence[str] = ()) -> tuple[str, ...]:
        if not self._settings.listed:
            return ()
        words = ["--outcome", outcomes, *(_option("--group", group) if group != ALL else ())]
        words += [word for condition in conditions for word in _option("--where", condition)]
        return (failures_command(self._result, words, name),)

    def _audit(self, options: list[str], out: str, more: tuple[str, ...] = ()) -> str:
        """The last run's audit again, with `more` detections after its own and with more options."""
        files, own = self._inputs()
        return _command("audit", *files, *more, *own, *options, "--out", out)

    def _inputs(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The labels and the last run's detections, and the audit's options for that run."""
        given = self._result.arguments
        count = 1 + len(self._result.runs)
        files, own = (
            ((given[0], given[count - 1]), given[count:]) if given else (("LABELS", "DETECTIONS"), ("OPTIONS",))
        )
        # The audit's own `--score` has a value for each of its runs, and the last flag wins.
        score = ("--score", f"{evidence.score_of(self._result, self._run):g}") if self._settings.scores else ()
        return files, (*own, *score)

    def _share(self, row: Any) -> str:
        return f"{points(row.value)}% of people" + ("" if row.group == ALL else f" in {self._name(row.group)}")

    def _name(self, group: str) -> str:
        return self._names.who(group)

    def _gaps(self, verdicts: Sequence[Verdict]) -> str:
        return f"The gap {self._names.gap(verdicts[0].gap)} has" if len(verdicts) == 1 else f"{len(verdicts)} gaps have"


def _conditions(trait: Trait) -> list[str]:
    """A trait in the terms of `--where`."""
    column, value = free_names([trait.attribute])[trait.attribute], trait.value
    if not isinstance(value, Bin):
        return [f"{column}{'==' if trait.name.startswith('=') else '='}{trait.name}"]
    below = "<=" if value.is_last else "<"
    return [f"{column}>={plain_number(value.low)}", f"{column}{below}{plain_number(value.high)}"]


def _option(flag: str, value: str) -> list[str]:
    """A value that starts with a dash would be read as a flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _command(*words: str) -> str:
    return shlex.join(["pi-mmdet", *words])
