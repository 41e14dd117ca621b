"""The units that are resampled whole: images, or images that share a video, a track or an attribute."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Ints
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.resampled import Basis, Resampled
from pi_mmdet.core.tables import Labels, Note
from pi_mmdet.core.vocabulary import TRACK_IDS, VIDEO, is_id_name
from pi_mmdet.grouping.distinct import Appearances
from pi_mmdet.grouping.factors import MISSING, find_attribute, unknown_attribute
from pi_mmdet.grouping.people import People
from pi_mmdet.grouping.repeated_frames import repeated_frame_notes
from pi_mmdet.grouping.tracks import Links, find_tracks, links_by_id

TRACK = "track"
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
    sources: dict[str, Links | None] = {}
    if name is not None and name in labels.box_attributes and is_id_name(name):
        sources[name] = links_by_id(labels, name)
    elif name is not None:
        sources[name] = _links_by_value(_image_values(labels, people, name))
    sources.setdefault(VIDEO, _links_by_value(video))
    tracks = sources[name] if name in TRACK_IDS else find_tracks(labels, people, video, rank, notes)
    if name not in TRACK_IDS and tracks is not None and _leave_videos(tracks, video):
        sources.setdefault(TRACK, tracks)
    found = {source: links for source, links in sources.items() if links is not None and len(links.image)}
    if asked is not None and (name or TRACK) not in found:
        notes.append(Note(f"--cluster {asked} has no effect, because no image has a {name or TRACK}.", "warning"))

    keys, used = _join(found, len(rank), notes)
    cluster = pd.factorize(keys[by_name])[0].astype(np.int64)[rank]
    notes += repeated_frame_notes(people, cluster, by_name)
    tracks = tracks or (sources[name] if name else None)
    track = tracks.keys_of(people, len(labels.boxes)) if tracks else np.full(len(people.rows), MISSING)
    basis: Basis = "default" if used is None else "asked" if asked and used == (name or TRACK) else "named"
    return Clusters(
        used, cluster, _resampled(people, cluster, unit_of(used), basis), Appearances.of(people, track, video)
    )


def _resampled(people: People, cluster: Ints, unit: str, basis: Basis) -> Resampled:
    return Resampled(unit, int(np.count_nonzero(np.bincount(cluster[people.image[people.countable]]))), basis)


def _leave_videos(tracks: Links, video: Ints) -> bool:
    """Whether any track lies outside the named videos, or in two of them."""
    own = video[tracks.image]
    of_track = np.empty(tracks.key.max(initial=0) + 1, np.int64)
    of_track[tracks.key] = own
    return bool(((own == MISSING) | (own != of_track[tracks.key])).any())


def _links_by_value(values: Ints) -> Links:
    image = np.flatnonzero(values != MISSING)
    return Links(image, values[image])


def _join(sources: dict[str, Links], image_count: int, notes: list[Note]) -> tuple[Ints, str | None]:
    """A key for each image, equal for images that any chain of links connects, and the name of the first source."""
    keys, linked = np.arange(image_count), np.zeros(image_count, bool)
    first = next(iter(sources), None)
    for source, links in sources.items():
        before, keys = len(np.unique(keys)), _merge(keys, links)
        linked[links.image] = True
        if (after := len(np.unique(keys))) < before and (source != first or source == TRACK):
            message = f"Images that share a {source} are resampled together: {before:,} clusters become {after:,}."
            notes.append(Note(message))
    if first and (alone := np.count_nonzero(~linked)):
        notes.append(Note(f"{alone:,} images have no {' or '.join(sources)}, and each is resampled on its own."))
    return keys, first


def _merge(keys: Ints, links: Links) -> Ints:
    """The connected components of the graph that joins each image's present key to the keys of its links."""
    ends, count = keys[links.image], int(keys.max()) + 1
    if np.bincount(ends).max() == 1:
        # No chain can form, which spares the usual case of named videos from importing SciPy's graphs.
        merged = np.arange(count)
        merged[ends] = count + links.key
        return merged[keys]
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    size = count + int(links.key.max()) + 1
    graph = coo_matrix((np.ones(len(ends), bool), (ends, count + links.key)), shape=(size, size))
    return connected_components(graph, directed=False)[1].astype(np.int64)[keys]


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
