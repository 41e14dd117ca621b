"""The units that are resampled whole: images, or images that share a video, a track, a clip or an attribute."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.resampled import Basis, Resampled
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import TRACK_IDS, VIDEO, is_id_name
from pi_mmdet.grouping.clips import find_clips
from pi_mmdet.grouping.distinct import Appearances
from pi_mmdet.grouping.factors import MISSING, find_attribute, unknown_attribute
from pi_mmdet.grouping.links import Links, merge
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.repeated_frames import LEAST_SHARE
from pi_mmdet.grouping.tracks import find_tracks, links_by_id

TRACK = "track"
CLIPS = "clips"
EACH_IMAGE = "image"


@dataclass(frozen=True)
class Clusters:
    """Which images are resampled together.

    Attributes:
        name: the attribute that the images of a cluster share, or `track`; None if there is none.
        of_image: each image's cluster.
    """

    name: str | None
    of_image: Ints
    resampled: Resampled
    appearances: Appearances


def unit_of(name: str | None) -> str:
    """What clusters of this name are called, in the plural."""
    return {None: "images", VIDEO: "videos", TRACK: "tracked clips"}.get(name, f"clusters of {name}")


def number_clusters(labels: Labels, people: People, asked: str | None, notes: list[Note]) -> Clusters:
    """Put each image in a cluster.

    Whatever attribute is asked for, videos and tracks stay whole. Only `image` splits them. Clusters are numbered in
    the order of their images' names, so that the resamples do not depend on the file's order.
    """
    by_name = np.argsort(labels.images["name"].to_numpy(object), kind="stable")
    rank = np.empty(len(by_name), np.int64)
    rank[by_name] = np.arange(len(by_name))
    name = None if asked is None else find_attribute(asked, labels)
    if name is None and asked is not None:
        if asked.lower() in (EACH_IMAGE, "images"):
            return Clusters(None, rank, _resampled(people, rank, unit_of(None), "asked"), Appearances())
        if asked.lower() != TRACK:
            raise unknown_attribute(asked, labels)

    video = np.full(len(rank), MISSING, np.int64)
    if VIDEO in labels.image_attributes or (name is None and VIDEO in labels.box_attributes):
        video = _image_values(labels, people, VIDEO)
    chosen = None if name is None else _links_by_attribute(labels, people, name)
    tracks = chosen if name in TRACK_IDS else find_tracks(labels, people, video, rank, notes)
    if asked is not None and not (tracks if name is None else chosen):
        raise InputError(
            f"--cluster {asked}: no image in {labels.origin} has a {name or TRACK}. Name an attribute that its images "
            "have, or leave --cluster out."
        )
    footage = {VIDEO: Links.by_value(video), TRACK: tracks if tracks and _leave_videos(tracks, video) else None}
    sources = {name: chosen} if name else {}
    sources |= {source: links for source, links in footage.items() if source != name and links is not chosen}
    used = next((source for source, links in sources.items() if links), None)
    keys = _join(sources, len(rank), notes)
    unit = unit_of(used)
    basis: Basis = "default" if used is None else "asked" if asked and used == (name or TRACK) else "named"

    # Only footage may show a person twice. A camera's or an event's photos do not.
    clip = keys if not name or name in TRACK_IDS else _join(footage, len(rank), [])
    searched = np.bincount(clip)[clip] == 1
    if found := find_clips(labels, people, searched, by_name):
        # The user's own clusters stand. There, the clips only say which boxes may be one person.
        is_chosen = np.isin(np.arange(len(rank)), chosen.image if chosen else [])
        clip = np.where(searched, clip.max() + 1 + found.within(np.where(is_chosen, keys, MISSING)), clip)
        if (unnamed := searched & ~is_chosen).any():
            keys = merge(keys, Links.by_value(np.where(unnamed, found.of_image, MISSING)))
            unit, basis = (unit, basis) if chosen else (CLIPS, "found")
        if not found.are_whole and unnamed[people.images_of(people.countable)].mean() >= LEAST_SHARE:
            keys, unit, basis = np.zeros_like(keys), CLIPS, "unknown"

    cluster = pd.factorize(keys[by_name])[0].astype(np.int64)[rank]
    resampled = _resampled(people, cluster, unit, basis)
    notes += _notes(resampled, cluster, used)
    ids = tracks or chosen
    track = ids.keys_of(people, len(labels.boxes)) if ids else np.full(len(people.rows), MISSING)
    return Clusters(used, cluster, resampled, Appearances.of(people, track, clip))


def _resampled(people: People, cluster: Ints, unit: str, basis: Basis) -> Resampled:
    return Resampled(unit, int(np.count_nonzero(np.bincount(cluster[people.image[people.countable]]))), basis)


def _notes(resampled: Resampled, cluster: Ints, used: str | None) -> list[Note]:
    choices = "Give each image its `video` in a group table, or name another attribute with --cluster."
    override = "If the images are independent, pass --cluster image."
    if resampled.basis == "unknown":
        cause = "Many images show the same people as another, judging by their boxes, and their clips cannot be found."
        return [Note(f"{cause} So there is no interval and no verdict. {choices} {override}", "warning")]
    if resampled.basis == "found":
        found = f"They are resampled as {resampled.count:,} clip{'' if resampled.count == 1 else 's'} with people."
        return [Note(f"Images that name no video are frames, judging by their boxes. {found} {choices} {override}")]
    if used and (alone := np.count_nonzero(np.bincount(cluster) == 1)):
        return [Note(f"{alone:,} images share no {used} with another, and each is resampled on its own.")]
    return []


def _leave_videos(tracks: Links, video: Ints) -> bool:
    """Whether any track lies outside the named videos, or in two of them."""
    own = video[tracks.image]
    of_track = np.empty(tracks.key.max(initial=0) + 1, np.int64)
    of_track[tracks.key] = own
    return bool(((own == MISSING) | (own != of_track[tracks.key])).any())


def _links_by_attribute(labels: Labels, people: People, name: str) -> Links:
    if name in labels.box_attributes and is_id_name(name):
        return links_by_id(labels, name)
    return Links.by_value(_image_values(labels, people, name))


def _join(sources: Mapping[str, Links | None], image_count: int, notes: list[Note]) -> Ints:
    """A key for each image, equal for images that any chain of links connects."""
    keys = np.arange(image_count)
    for place, (source, links) in enumerate((source, links) for source, links in sources.items() if links):
        before, keys = len(np.unique(keys)), merge(keys, links)
        if (after := len(np.unique(keys))) < before and (place or source == TRACK):
            message = f"Images that share a {source} are resampled together: {before:,} clusters become {after:,}."
            notes.append(Note(message))
    return keys


def _image_values(labels: Labels, people: People, name: str) -> Ints:
    if name in labels.image_attributes:
        return pd.factorize(labels.image_attributes[name])[0].astype(np.int64)
    if name not in labels.box_attributes:
        raise InputError(f"--cluster needs an attribute of whole images, such as a video's name, not {name!r}.")
    codes = pd.factorize(labels.box_attributes[name])[0][people.rows]
    image, codes = people.image[codes != MISSING], codes[codes != MISSING]
    values = np.full(people.image_count, MISSING, np.int64)
    values[image] = codes
    if len(mixed := image[values[image] != codes]):
        raise InputError(
            f"--cluster {name!r} differs between the people of image {labels.images['name'][mixed[0]]!r} in "
            f"{labels.origin}. Choose an attribute of whole images, such as a video's name."
        )
    return values
