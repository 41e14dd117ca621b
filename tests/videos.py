"""Videos written as strings, a character a frame, and a writer for each format that has tracks.

`x` is found, `.` is missed, and a space is a frame in which the person has no box.
"""

import json
from dataclasses import dataclass

import pi_mmdet

WIDTH, HEIGHT = 640, 200


@dataclass
class Track:
    video: str
    id: int
    story: str
    #: One letter for the whole track, or one a frame. `?` is `unknown`.
    groups: str = "A"
    category: str = "pedestrian"
    lane: int | None = None

    def boxes(self):
        for frame, outcome in enumerate(self.story):
            if outcome != " ":
                group = self.groups[frame % len(self.groups)].replace("?", "unknown")
                yield frame, [10 + 70 * (self.id if self.lane is None else self.lane) + frame, 40, 40, 100], group


def frames_of(tracks):
    lengths = {track.video: max(len(each.story) for each in tracks if each.video == track.video) for track in tracks}
    return [(video, frame) for video, length in lengths.items() for frame in range(length)]


def plain_name(video, frame):
    """`10` sorts before `2`."""
    return f"{video}/{frame}.jpg"


def coco(tracks, name=plain_name, *, video=True, numbered=True, key="track_id", shuffled=True):
    frames = frames_of(tracks)
    ids = {frame: place + 1 for place, frame in enumerate(frames)}
    videos = list(dict.fromkeys(each for each, _ in frames))
    images = [
        {"id": ids[frame], "file_name": name(*frame), "width": WIDTH, "height": HEIGHT}
        | ({"video_id": videos.index(frame[0]) + 1} if video else {})
        | ({"frame_id": frame[1]} if numbered else {})
        for frame in (frames[1::2] + frames[::2] if shuffled else frames)
    ]
    classes = ["pedestrian", "rider"]
    boxes = [
        {"image_id": ids[track.video, frame], "category_id": classes.index(track.category) + 1, "bbox": box}
        | {"attributes": {"side": group}, key: track.id}
        for track in tracks
        for frame, box, group in track.boxes()
    ]
    document = {"images": images, "annotations": [box | {"id": place + 1} for place, box in enumerate(boxes[::-1])]}
    document["categories"] = [{"id": place + 1, "name": each} for place, each in enumerate(classes)]
    return document | ({"videos": [{"id": at + 1, "name": each} for at, each in enumerate(videos)]} if video else {})


def scalabel(tracks, name=plain_name):
    frames = {
        (video, frame): {"name": name(video, frame), "videoName": video, "frameIndex": frame, "labels": []}
        for video, frame in frames_of(tracks)[::-1]
    }
    for track in tracks:
        for frame, (x, y, w, h), group in track.boxes():
            box = {"x1": x, "y1": y, "x2": x + w - 1, "y2": y + h - 1}
            label = {"id": str(track.id), "category": track.category, "box2d": box, "attributes": {"side": group}}
            frames[track.video, frame]["labels"].append(label)
    return list(frames.values())


def write_bdd100k(tracks, folder):
    """A file for each video, as in `box_track_20`."""
    for video in {track.video for track in tracks}:
        (folder / f"{video}.json").write_text(json.dumps(scalabel([one for one in tracks if one.video == video])))
    return folder


def write_mot(tracks, folder):
    for video in {track.video for track in tracks}:
        own = [track for track in tracks if track.video == video]
        rows = [
            f"{frame + 1},{one.id},{x + 1},{y + 1},{w},{h},1,1,1"
            for one in own
            for frame, (x, y, w, h), _ in one.boxes()
        ]
        (folder / video / "gt").mkdir(parents=True)
        (folder / video / "gt/gt.txt").write_text("\n".join(rows))
    return folder


def write_cvat(tracks, folder):
    videos = list(dict.fromkeys(track.video for track in tracks))
    size = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"
    tasks = "".join(f"<task><id>{at}</id><name>{video}</name>{size}</task>" for at, video in enumerate(videos))
    text = f"<annotations><version>1.1</version><meta><project><tasks>{tasks}</tasks></project></meta>"
    for track in tracks:
        text += f'<track id="{track.id}" label="{track.category}" task_id="{videos.index(track.video)}">'
        for frame, (x, y, w, h), _ in track.boxes():
            text += f'<box frame="{frame}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}" outside="0" occluded="0"/>'
        text += "</track>"
    (folder / "annotations.xml").write_text(f"{text}</annotations>")
    return folder / "annotations.xml"


def detections(tracks, name=plain_name):
    return [
        {"image_id": name(track.video, frame), "bbox": box, "score": 0.9 if track.story[frame] == "x" else 0.2}
        | {"category": "pedestrian"}
        for track in tracks
        for frame, box, _ in track.boxes()
    ]


def audit(tracks, *later, **options):
    """The audit of these tracks as COCO, with a further run for each of `later`, which tell other stories."""
    runs = {f"v{place + 1}": detections(each) for place, each in enumerate((tracks, *later))}
    return pi_mmdet.audit(coco(tracks), runs, **{"attribute": "side", "resamples": 100, "synthetic": True} | options)
