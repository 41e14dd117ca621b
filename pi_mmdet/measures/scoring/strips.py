"""Who is shown in a row of pictures: the worst tracks, the people who changed, and the cases for a second look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import TypeVar

import numpy as np

from pi_mmdet.core.arrays import Flags, Floats, Ints
from pi_mmdet.core.listed import CHANGES, GAINED, LOST
from pi_mmdet.core.metrics import DROPPED, FOUND_LATE, NEVER_FOUND, TRACK_METRICS
from pi_mmdet.core.result import Box, Example, Grade, Scene, Strip
from pi_mmdet.core.tables import Detections, Labels
from pi_mmdet.core.vocabulary import ALL
from pi_mmdet.grouping.overlap import iou_matrix
from pi_mmdet.grouping.plan import EvaluationPlan
from pi_mmdet.measures.scoring.cells import Scorer
from pi_mmdet.measures.scoring.following import NEVER, Fates
from pi_mmdet.measures.scoring.outcomes import FOUND, KINDS, LOOSE, UNDETECTED
from pi_mmdet.measures.scoring.second_look import Confusions, Suspects

FRAMES_PER_STRIP = 6
#: For each picture of the gallery, how many strips there are of changes, and of each other kind.
_CHANGES, _OTHERS = 0.2, 0.1
_GRADES: dict[int, Grade] = {FOUND: "tight", LOOSE: "loose"}
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Sightings:
    """What one run made of each of `People`. It outlives the run's ranking, which holds every detection.

    Attributes:
        kind: an index into `KINDS`.
        score: that of their match at the operating IoU; -inf without one.
    """

    labels: Labels
    plan: EvaluationPlan
    detections: Detections
    kind: Ints
    score: Floats

    @classmethod
    def of(cls, labels: Labels, detections: Detections, scorer: Scorer) -> "Sightings":
        outcomes, count = scorer.outcomes, len(scorer.plan.people.image)
        kind, score = np.full(count, UNDETECTED), np.full(count, -np.inf)
        kind[outcomes.person], score[outcomes.person] = outcomes.kind, outcomes.score
        return cls(labels, scorer.plan, detections, kind, score)

    def example(self, person: int) -> Example:
        """The person alone, with the detection that finds them. Whoever is missed has none drawn."""
        people, found, kind = self.plan.people, self.detections, int(self.kind[person])
        rows = np.flatnonzero(found.image == people.image[person])
        if kind != UNDETECTED:
            scores = found.scores[rows]
            rows = rows[scores >= self.plan.settings.score if kind == FOUND else scores == self.score[person]]
        overlap = iou_matrix(people.boxes[person], found.boxes[rows])[0]
        iou, score, drawn = None, None, []
        if overlap.any():
            iou, score = float(overlap.max()), float(found.scores[rows[overlap.argmax()]])
            drawn = [(_box(found.boxes[rows[overlap.argmax()]]), score, _GRADES[kind])] if kind in _GRADES else []
        group = next((name for name, members in self.plan.groups.items() if members[person]), None)
        box, label_id = _box(people.boxes[person]), str(self.labels.boxes["label_id"].iat[people.rows[person]])
        scene = Scene(self.labels.images["name"].iat[people.image[person]], ((box, group),), tuple(drawn))
        return Example(found.name, group or ALL, (), KINDS[kind], box, iou, score, scene, label_id)


def track_strips(seen: Sightings, fates: Fates) -> list[Strip]:
    """The tracks that go unseen for longest, from each kind of failure and each group in turn."""
    timelines, settings = fates.timelines, seen.plan.settings
    failed = {metric: counted for metric, (_, counted) in fates.failures(settings.within).items()}
    failed[FOUND_LATE] = failed[FOUND_LATE] & ~failed[NEVER_FOUND]
    unseen = {NEVER_FOUND: timelines.lengths, FOUND_LATE: fates.first_found, DROPPED: fates.longest_dropout}
    queues = [
        [(metric, track) for track in _worst(failed[metric] & members, unseen[metric], settings.gallery)]
        for metric in failed
        for members in _with_the_rest(list(timelines.groups.values()), len(timelines.name))
    ]
    chosen: dict[int, str] = {}
    for metric, track in _in_turn(queues, settings.gallery):
        chosen.setdefault(track, metric)
    strips = []
    for track, metric in islice(chosen.items(), _room(settings.gallery, _OTHERS)):
        start, first = int(timelines.starts[track]), int(fates.first_found[track])
        frames = _telling_frames(fates, track, metric)
        examples = []
        for frame in frames:
            boxed = timelines.person[slice(*np.searchsorted(timelines.step, [start + frame, start + frame + 1]))]
            examples.append(seen.example(int(boxed[seen.kind[boxed].argmax()])))
        strips.append(
            Strip(
                *(metric, seen.detections.name, timelines.group_of(track) or ALL, tuple(examples)),
                video=timelines.video[track],
                track=timelines.name[track],
                frames=tuple(frames),
                length=int(timelines.lengths[track]),
                first_found=None if first == NEVER else first,
                longest_dropout=int(fates.longest_dropout[track]),
            )
        )
    return strips


def change_strips(before: Sightings, after: Sightings, lost: Flags, gained: Flags) -> list[Strip]:
    """The largest people who were lost and gained, two lost for each one gained, under both runs."""
    plan = after.plan
    lost_people, gained_people = (_largest(plan, changed) for changed in (lost, gained))
    strips = []
    for person in _in_turn(
        [lost_people[::2], lost_people[1::2], gained_people], _room(plan.settings.gallery, _CHANGES)
    ):
        pair = before.example(person), after.example(person)
        strips.append(Strip(LOST if lost[person] else GAINED, after.detections.name, pair[1].group, pair))
    return strips


def confusion_strips(seen: Sightings, confusions: Confusions) -> Iterator[Strip]:
    """The largest missed people, each with the box of the other class."""
    others, plan = seen.detections.others, seen.plan
    assert others is not None
    confused = np.isin(np.arange(len(seen.kind)), confusions.person)
    for person in _largest(plan, confused)[: _room(plan.settings.gallery, _OTHERS)]:
        place = int(np.searchsorted(confusions.person, person))
        own, row = seen.example(person), confusions.row[place]
        box, score = _box(others.boxes[row]), float(others.scores[row])
        scene = Scene(own.scene.image, own.scene.people, ((box, score, "wrong"),))
        iou = float(iou_matrix(own.box, box)[0, 0])
        example = Example(own.run, own.group, (), own.kind, own.box, iou, score, scene, own.label_id)
        yield Strip("other_class", own.run, own.group, (example,), found_as=confusions.names[place])


def suspect_strips(labels: Labels, plan: EvaluationPlan, suspects: Suspects, runs: Sequence[str]) -> Iterator[Strip]:
    """The likeliest people with no label. A video's frames repeat them, so each video has one picture."""
    people = plan.people
    _, first = np.unique(plan.cluster[suspects.image], return_index=True)
    for row in np.sort(first)[: _room(plan.settings.gallery, _OTHERS)]:
        image, run = suspects.image[row], runs[suspects.run[row]]
        box, score = _box(suspects.boxes[row]), float(suspects.scores[row])
        labelled = tuple((_box(each), None) for each in people.boxes[people.starts[image] : people.starts[image + 1]])
        scene = Scene(labels.images["name"].iat[image], labelled, ((box, score, "wrong"),))
        example = Example(run, ALL, (), "found", box, None, score, scene)
        yield Strip("unlabelled", run, ALL, (example,), runs=int(suspects.runs[row]))


def shared_between(each_run: Sequence[Sequence[Strip]], gallery: int) -> Iterator[Strip]:
    """As many strips as one run has room for, from each in turn and the last first. Nobody is shown twice."""
    for kinds, share in ((TRACK_METRICS, _OTHERS), (CHANGES, _CHANGES), (("other_class",), _OTHERS)):
        queues = [[strip for strip in own if strip.kind in kinds] for own in reversed(each_run)]
        shown: dict[object, Strip] = {}
        for strip in _in_turn(queues, sum(map(len, queues))):
            first = strip.examples[0]
            shown.setdefault((strip.video, strip.track) if strip.track else (first.scene.image, first.box), strip)
        yield from islice(shown.values(), _room(gallery, share))


def _telling_frames(fates: Fates, track: int, metric: str) -> list[int]:
    """Frames spread over the failure, with the one before it and the one after where the track has them."""
    first, last = 0, int(fates.timelines.lengths[track]) - 1
    if metric == FOUND_LATE:
        last = int(fates.first_found[track])
    elif metric == DROPPED:
        end = int(fates.dropout_end[track] - fates.timelines.starts[track])
        first, last = end - int(fates.longest_dropout[track]), min(end + 1, last)
    return sorted(set(np.linspace(first, last, FRAMES_PER_STRIP).round().astype(int).tolist()))


def _largest(plan: EvaluationPlan, chosen: Flags) -> list[int]:
    """From each group in turn. A large person is near, and a track is shown once, where it is largest."""
    area, most = plan.people.boxes[:, 2] * plan.people.boxes[:, 3], plan.settings.gallery
    if (timelines := plan.timelines) is not None:
        places = np.flatnonzero(chosen[timelines.person])
        places = places[np.argsort(-area[timelines.person[places]], kind="stable")]
        _, first = np.unique(timelines.track[timelines.step[places]], return_index=True)
        chosen = chosen.copy()
        chosen[timelines.person[np.delete(places, first)]] = False
    groups = _with_the_rest(list(plan.groups.values()), len(area))
    return list(_in_turn([_worst(chosen & members, area, most) for members in groups], most))


def _with_the_rest(groups: list[Flags], count: int) -> list[Flags]:
    return [*groups, ~np.logical_or.reduce([np.zeros(count, bool), *groups])]


def _worst(chosen: Flags, harm: np.ndarray, most: int) -> list[int]:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(-harm[rows], kind="stable")[:most]].tolist()


def _in_turn(queues: Sequence[Sequence[_Item]], most: int) -> Iterator[_Item]:
    return islice((item for item in chain.from_iterable(zip_longest(*queues)) if item is not None), most)


def _room(gallery: int, share: float) -> int:
    return max(round(gallery * share), 1)


def _box(row: Floats) -> Box:
    x, y, w, h = map(float, row)
    return x, y, w, h
