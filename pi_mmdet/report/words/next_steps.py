"""What to try next: from what the audit measured in its last run to a remedy and its command."""

import math
import shlex
from dataclasses import dataclass
from typing import Any

from pi_mmdet.core.metrics import ADJUSTED, MISS_RATE, is_rate
from pi_mmdet.core.result import ErrorKind, Result
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.factors import BUILT_IN, PHOTOMETRIC
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS
from pi_mmdet.render.numbers import is_defined, points
from pi_mmdet.report import evidence
from pi_mmdet.report.evidence import ShownGap
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.words.names import DisplayNames
from pi_mmdet.report.words.phrases import listed
from pi_mmdet.report.words.terms import METRIC_NAMES, group_in_sentence, is_earlier, slice_label

#: A kind of error that is no part of a gap gets a step once it befalls this share of a group.
COMMON_ERROR = 0.05
#: The attributes that an audit computes, and that people.csv therefore lacks.
_UNLISTED = {*BUILT_IN, *PHOTOMETRIC}
_ERRORS: dict[ErrorKind, tuple[str, str]] = {
    "missed": ("Outright misses", "have no detection at any score"),
    "low_score": ("Low scores", "are detected only below the confidence threshold"),
    "loose": ("Loose boxes", "are found, but with an IoU under 0.75"),
}
_REMEDIES: dict[ErrorKind, str] = {
    "missed": (
        "No threshold recovers them, unless the detections were saved only down to a high score. Look at what they "
        "have in common, and add training images like them. We have not measured how much that helps."
    ),
    "loose": (
        "A lower threshold does not tighten a box. Look at these people first, since the ground truth may be the loose "
        "one, or may follow another convention than the training data. We have measured no remedy for loose boxes."
    ),
}
_WEIGHTS = (
    "Group weights and balanced sampling may narrow a gap, but we have tested them only on small data. In our "
    "synthetic study, weights set by hand cost the larger group about as much AP as the smaller one gained, or more, "
    "and neither automatic weights nor balanced sampling showed a change. They all need training data with the same "
    "groups. Audit the retrained model against this one, with a gate on what any group loses."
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
    if is_earlier(result):
        return []
    advisor, names = _Advisor(result, lookup), DisplayNames.of(result)
    of_gap, common = advisor.errors()
    steps = [advisor.more_people(), advisor.one_slice(), *of_gap, advisor.cause(), advisor.weights(), *common]
    return [Step(s.key, s.title, names.text(s.seen), names.text(s.remedy), s.commands) for s in filter(None, steps)]


def placeholders(result: Result, steps: list[Step]) -> str:
    """What the words in capitals stand for, in the commands that have any."""
    meanings = {
        "AUDIT": "the folder of this audit",
        "LABELS": "this audit's ground truth",
        "DETECTIONS": "this model's detections",
        "OPTIONS": "this audit's groups and other options",
        "CONFIG": "your training config",
        "RETRAINED": "the new model's detections",
    }
    words = {word for step in steps for command in step.commands for word in command.split()}
    said = [f"{word} is {meaning}." for word, meaning in meanings.items() if word in words]
    return " ".join([f"These steps are for {result.runs[-1]}, the last model."] * (len(result.runs) > 1) + said)


class _Advisor:
    def __init__(self, result: Result, lookup: Lookup) -> None:
        self._result, self._lookup, self._settings, self._run = result, lookup, result.settings, result.runs[-1]
        self._shown = [gap for gap in evidence.shown_gaps(result, self._run) if not is_rate(gap.metric)]
        whole = [gap for gap in self._shown if gap.slice == ALL]
        # The worst group's gap with the reference is preferred, since only those gaps are explained and adjusted.
        explained = [gap for gap in whole if gap.worse == whole[0].worse and gap.gap in lookup.gaps]
        self._whole = next(iter(explained or whole), None)

    def more_people(self) -> Step | None:
        verdicts = evidence.primary_verdicts(self._result, self._run)
        small = [verdict for verdict in verdicts if verdict.status == "too_few"]
        # Where a finding has settled a pair of groups, more people would only show the gap a second time.
        settled = {gap.gap for gap in self._shown if gap.slice == ALL}
        wide = [one for one in verdicts if evidence.is_inconclusive(one, self._settings) and one.gap not in settled]
        if not (small or wide):
            return None
        limit = evidence.gap_that_matters(self._settings)
        lacks = evidence.lacking(self._result) if small else "people"
        seen = [f"{_gaps(small)} too few {lacks} for a verdict."] if small else []
        if not wide and lacks != "people":
            remedy = (
                f"Label people in more {lacks}: each group needs at least {FEWEST_CLUSTERS}. More people in the same "
                f"{lacks} would not give a verdict."
            )
            return Step("people", f"Too few {lacks}", seen[0], remedy)
        seen += [f"{_gaps(wide)} too few people to rule out a gap of {limit:g} points."] if wide else []
        remedy = "Label more people, above all in the smaller groups. This command estimates how many."
        audit = ["AUDIT"] * bool(self._settings.resamples)
        command = _command("plan", *audit, "--gap", f"{max(limit, 0.01):g}")
        return Step("people", "Too few people", " ".join(seen), remedy, (command,))

    def one_slice(self) -> Step | None:
        if not (apart := [gap for gap in self._shown if gap.slice != ALL and self._stands_out(gap)]):
            return None
        gap = max(apart, key=lambda one: one.low)
        seen = (
            f"Where {slice_label(gap.slice)}, {self._name(gap.worse)} is {points(gap.size)} points of "
            f"{METRIC_NAMES[gap.metric]} worse off than {self._name(gap.better)}, which is more than in the whole set."
        )
        remedy = (
            "Look at the failures there, and add training images of that group in those conditions. "
            "We have not measured how much that helps."
        )
        if gap.discovered:
            remedy += " A search chose this slice, so expect a smaller gap on new images."
        if self._settings.people and (unlisted := _UNLISTED.intersection(gap.slice.partition("=")[0].split("+"))):
            remedy += (
                f" people.csv has no column for {listed(sorted(unlisted))}, so this command does not filter by it."
            )
        outcomes = "missed,low_score" + ",loose" * (gap.metric != MISS_RATE)
        return Step("slice", "One slice", seen, remedy, self._failures(outcomes, gap.worse, "slice", gap.slice))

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
        # An attribute is worth a step where its mix alone would cause a quarter of the gap.
        if gap is None or not (likely := candidates["attribute"][caused / gap.value >= 0.25].tolist()[:3]):
            return None
        seen = f"The groups differ in {listed(likely)}, which could cause part of the gap {self._whole.gap}."
        remedy = "Measure the gap at an equal mix before you retrain. This explains a gap, and does not remove it."
        command = self._audit(_option("--adjust", ",".join(likely)), out="audit_adjusted")
        return Step("cause", "A possible cause", seen, remedy, (command,))

    def weights(self) -> Step | None:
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
        train = _command("train", "CONFIG", "--cfg-options", "group_weights=auto")
        limit = f"{evidence.gap_that_matters(self._settings):g}"
        compare = self._audit(["--max-drop", limit], out="audit_retrained", more=("RETRAINED",))
        return Step("weights", "Retraining", seen, _WEIGHTS, (train, compare))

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
        # No threshold gets a miss rate below the share of outright misses, so the target lies above that.
        floor = max(row.high if is_defined(row.high) else row.value for row in self._rows("missed"))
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

    def _failures(self, outcomes: str, group: str, name: str, within: str = ALL) -> tuple[str, ...]:
        if not self._settings.people:
            return ()
        words = ["--outcome", outcomes, *(_option("--group", group) if group != ALL else ())]
        words += [word for condition in self._conditions(within) for word in _option("--where", condition)]
        return (_command("failures", "AUDIT", *words, "--out", f"{name}.json"),)

    def _conditions(self, slice_name: str) -> list[str]:
        """A slice in the terms of `--where`. What people.csv has no column for is left out, which widens the export."""
        attribute, _, level = slice_name.partition("=")
        names, levels, conditions = attribute.split("+"), level.split("+"), []
        if slice_name == ALL or len(names) != len(levels):
            return [slice_name] * (slice_name != ALL)
        for name, value in zip(names, levels, strict=True):
            if name in _UNLISTED:
                continue
            if value not in self._result.bins:
                conditions.append(f"{name}={value}")
                continue
            low, high = value.split("..")
            is_last = not any(other.startswith(f"{high}..") for other in self._result.bins)
            conditions += [f"{name}>={low}", f"{name}{'<=' if is_last else '<'}{high}"]
        return conditions

    def _audit(self, options: list[str], out: str, more: tuple[str, ...] = ()) -> str:
        """The last run's audit again, with `more` detections after its own and with more options."""
        given = self._result.arguments
        count = next((at for at, word in enumerate(given) if word.startswith("--")), len(given))
        files, own = (
            ((given[0], given[count - 1]), given[count:]) if given else (("LABELS", "DETECTIONS"), ("OPTIONS",))
        )
        return _command("audit", *files, *more, *own, *options, "--out", out)

    def _share(self, row: Any) -> str:
        return f"{points(row.value)}% of people" + f" in {self._name(row.group)}" * (row.group != ALL)

    def _name(self, group: str) -> str:
        return group_in_sentence(self._result, group)


def _gaps(verdicts: list[Any]) -> str:
    return f"The gap {verdicts[0].gap} has" if len(verdicts) == 1 else f"{len(verdicts)} gaps have"


def _option(flag: str, value: str) -> list[str]:
    """A value that starts with a dash would be read as a flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _command(*words: str) -> str:
    return shlex.join(["pi-mmdet", *words])
