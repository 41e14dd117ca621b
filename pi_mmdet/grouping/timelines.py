"""Each tracked person's frames, in the order of time. Only the labels' own track ids make a track."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Ints, distinct_rows
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import TRACK_IDS, VIDEO
from pi_mmdet.grouping.factors import MISSING
from pi_mmdet.grouping.overlap import paired_iou
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.sequences import name_parts
from pi_mmdet.grouping.tracks import MOST_REPEATS, boxes_with_id, tracks_by

NO_TRACK = -1
_LAST_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?(?=[^0-9/\\]*$)")
#: Numbers that only count each image's boxes jump from one person to another at least this often.
_FEWEST_JUMPS = 0.05


@dataclass(frozen=True)
class Timelines:
    """A *step* is one track in one frame in which it counts. Those of track `t` are `starts[t]:starts[t + 1]`.

    Attributes:
        person: the tracked ones among `People`, by track and then by time.
        step: each one's step. Two share one only where the labels box a track twice in a frame.
        image: each step's image.
        video, name: each track's video, which may be "", and its id there.
        groups: each group's tracks.
    """

    person: Ints
    step: Ints
    image: Ints
    starts: Ints
    video: list[str]
    name: list[str]
    groups: dict[str, Flags]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def track(self) -> Ints:
        """Each step's track."""
        return np.repeat(np.arange(len(self.name)), self.lengths)

    @property
    def age(self) -> Ints:
        """How many of its track's frames come before each step."""
        return np.arange(len(self.image)) - np.repeat(self.starts[:-1], self.lengths)

    def steps_with(self, people: Flags) -> Flags:
        return np.bincount(self.step[people[self.person]], minlength=len(self.image)) > 0

    def frames_with(self, people: Flags) -> Ints:
        """In how many of its frames each track is one of these people."""
        return np.add.reduceat(self.steps_with(people).astype(np.int64), self.starts[:-1])

    def mostly(self, people: Flags) -> Flags:
        """The tracks that are among these people in over half of their frames."""
        return 2 * self.frames_with(people) > self.lengths

    def group_of(self, track: int) -> str | None:
        return next((group for group, members in self.groups.items() if members[track]), None)


def read_timelines(
    labels: Labels, people: People, groups: dict[str, Flags], cluster: str | None, notes: list[Note]
) -> Timelines | None:
    """The tracks of the countable people, or None where the labels follow nobody from one frame to another."""
    for name in TRACK_IDS:
        if name in labels.box_attributes and (found := _by_id(labels, people, name, name == cluster, notes)):
            found.groups.update(_tracks_of_groups(found, groups, notes))
            return found
    return None


def _by_id(labels: Labels, people: People, name: str, is_vouched: bool, notes: list[Note]) -> Timelines | None:
    names = labels.images["name"].to_numpy(object)
    video, videos = _videos(labels, people, names)
    rows, ids, texts = boxes_with_id(labels.box_attributes[name], np.arange(len(labels.boxes)))
    id_of_box = np.full(len(labels.boxes), NO_TRACK)
    id_of_box[rows] = ids
    person = np.flatnonzero(people.countable & (id_of_box[people.rows] != NO_TRACK))
    if not len(person):
        return None
    image, own_id = people.image[person], id_of_box[people.rows[person]]
    category = labels.category_codes()[0][people.rows[person]].astype(np.int64)
    track = _one_person_each(distinct_rows(np.column_stack([video[image], own_id]))[1], image, category)
    if slips := np.count_nonzero(track == NO_TRACK):
        notes.append(Note(f"{slips:,} boxes are in no track, because several people in one frame have their `{name}`."))
        person, image, own_id, track = (each[track != NO_TRACK] for each in (person, image, own_id, track))

    time, natural = _times(labels, names, image, track)
    order = np.lexsort((image, time, track))
    person, image, own_id, track = (each[order] for each in (person, image, own_id, track))
    is_first = np.diff(track, prepend=NO_TRACK) != 0
    is_step = is_first | (np.diff(image, prepend=-1) != 0)
    if not len(goes_on := np.flatnonzero(is_step & ~is_first)):
        return None
    if not is_vouched:
        if tracks_by(labels, name, _named(video, videos), natural, []) is None:
            return None
        overlaps = paired_iou(people.boxes[person[goes_on]], people.boxes[person[goes_on - 1]])
        if np.mean(overlaps == 0) > _FEWEST_JUMPS and _count_each_image(labels, rows, ids, texts):
            notes.append(Note(f"Nobody is followed through time, because `{name}` only numbers each frame's boxes."))
            return None
    if untracked := np.count_nonzero(people.countable) - len(person) - slips:
        notes.append(
            Note(f"{untracked:,} people's boxes have no `{name}`, and are left out of the measures of tracks.")
        )
    step = np.cumsum(is_step) - 1
    return Timelines(
        person=person,
        step=step,
        image=image[is_step],
        starts=np.append(step[is_first], step[-1] + 1),
        video=[videos[code][0] for code in video[image[is_first]]],
        name=[texts[code] for code in own_id[is_first]],
        groups={},
    )


def _videos(labels: Labels, people: People, names: np.ndarray) -> tuple[Ints, list[tuple[str, bool]]]:
    """Each image's video, and each video's name with whether the labels give it.

    Without one, a video is the images whose names differ only in their last number, if the names are of that kind.
    """
    given = np.full(len(names), None, object)
    if VIDEO in labels.image_attributes:
        given = labels.image_attributes[VIDEO].to_numpy(object, copy=True)
    elif VIDEO in labels.box_attributes:
        own = labels.box_attributes[VIDEO].to_numpy(object)[people.rows]
        given[people.image[pd.notna(own)]] = own[pd.notna(own)]
    video, found = pd.factorize(given)
    videos = [(f"{each:.0f}" if isinstance(each, float) and each.is_integer() else str(each), True) for each in found]
    if len(unnamed := np.flatnonzero(video == MISSING)):
        stem, stems = pd.factorize(np.array([_stem(name) for name in names[unnamed]], object))
        are_clips = 2 * len(stems) <= len(unnamed)
        video[unnamed] = len(videos) + (stem if are_clips else 0)
        videos += [(each.rstrip("_-./\\ "), False) for each in (stems if are_clips else [""])]
    return video.astype(np.int64), videos


def _stem(name: str) -> str:
    return _LAST_NUMBER.split("".join(map(str, name_parts(name))))[0] if any(map(str.isdigit, name)) else name


def _named(video: Ints, videos: list[tuple[str, bool]]) -> Ints:
    return np.where(np.array([is_given for _, is_given in videos])[video], video, MISSING)


def _one_person_each(key: Ints, image: Ints, category: Ints) -> Ints:
    """A track for each box, or `NO_TRACK` where its id is shared by several people.

    Some tools number each class on its own. Where no frame shows that, a pedestrian who becomes a rider is one track.
    """
    frames, frame = distinct_rows(np.column_stack([key, image]))
    classes_in_frame = np.bincount(distinct_rows(np.column_stack([frame, category]))[0][:, 0])
    by_class = np.bincount(frames[:, 0], classes_in_frame > 1) > 0
    track = distinct_rows(np.column_stack([key, np.where(by_class[key], category, 0)]))[1]
    frames, frame = distinct_rows(np.column_stack([track, image]))
    repeats = np.bincount(frames[:, 0], np.bincount(frame) > 1)
    return np.where((repeats > np.maximum(MOST_REPEATS * np.bincount(frames[:, 0]), 1))[track], NO_TRACK, track)


def _times(labels: Labels, names: np.ndarray, image: Ints, track: Ints) -> tuple[np.ndarray, Ints]:
    """A number that puts each track's boxes in order, and each image's place in the natural order of the names.

    It is the frame's own number, else the numbers in its name. Names such as hashes leave only the file's order.
    """
    frame = labels.images["frame"].to_numpy()[image] if "frame" in labels.images else np.full(len(image), np.nan)
    if not np.isnan(frame).any():
        return frame, np.arange(len(names))
    parts = [name_parts(name) for name in names]
    natural = np.argsort(sorted(range(len(names)), key=parts.__getitem__))
    pattern = pd.factorize(np.array(["\0".join(map(str, each[::2])) for each in parts], object))[0]
    patterns = np.bincount(distinct_rows(np.column_stack([track, pattern[image]]))[0][:, 0])
    is_numbered = np.bincount(track, np.isnan(frame)) == 0
    return np.select([is_numbered[track], patterns[track] == 1], [frame, natural[image]], image), natural


def _count_each_image(labels: Labels, rows: Ints, ids: Ints, texts: list[str]) -> bool:
    """Whether every image's ids are 0, 1, 2 and so on, or 1, 2, 3."""
    if not all(text.isdecimal() and len(text) < 10 for text in texts):
        return False
    numbers, image = np.array(list(map(int, texts)))[ids], labels.boxes["image"].to_numpy()[rows]
    return bool(numbers.min() <= 1 and (numbers - numbers.min() < np.bincount(image)[image]).all())


def _tracks_of_groups(timelines: Timelines, groups: dict[str, Flags], notes: list[Note]) -> dict[str, Flags]:
    """A person is often labelled only where they are near, so frames with no group have no vote. A tie has no group."""
    if not groups:
        return {}
    votes = np.array([timelines.frames_with(members) for members in groups.values()])
    leads = (votes == votes.max(axis=0)) & (votes > 0)
    is_tied = leads.sum(axis=0) > 1
    if mixed := np.count_nonzero(np.count_nonzero(votes, axis=0) > 1):
        tied = f" The {is_tied.sum():,} with a tie are in no group." if is_tied.any() else ""
        notes.append(Note(f"{mixed:,} tracks change group between frames. Each has its most frequent group.{tied}"))
    return dict(zip(groups, leads & ~is_tied, strict=True))
