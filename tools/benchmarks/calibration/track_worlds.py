"""Synthetic videos with track ids, in which misses come in bursts, by the person and by the video."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from pi_mmdet.core.tables import Detections, Labels
from tools.benchmarks.calibration.worlds import ATTRIBUTE, synthetic_labels

_CARRY_OVER = 0.85


@dataclass(frozen=True)
class TrackWorld:
    """With the defaults, the detector is blind to group.

    Attributes:
        sizes: the tracks of each group.
        videos: how many there are. With `apart`, each holds one group, and B has its share of them.
        video_spread: the deviation of difficulty between videos; between people it is 1.
        early: B's people miss as many frames as they otherwise would, but their first ones.
    """

    sizes: tuple[int, int] = (240, 80)
    videos: int = 40
    frames: int = 30
    apart: bool = False
    video_spread: float = 0.7
    early: bool = False

    def draw(self, seed: int) -> tuple[Labels, Detections]:
        random = np.random.default_rng(seed)
        group = np.repeat([0, 1], self.sizes)
        count, of_b = len(group), round(self.videos * self.sizes[1] / len(group))
        video = random.integers(self.videos, size=count)
        if self.apart:
            video = np.where(group == 1, video % of_b, of_b + random.integers(self.videos - of_b, size=count))
        length = random.integers(2, self.frames + 1, count)
        track = np.repeat(np.arange(count), length)
        age = np.arange(len(track)) - np.repeat(np.cumsum(length) - length, length)
        image = (video * self.frames + random.integers(self.frames - length + 1))[track] + age

        bursts = lfilter([np.sqrt(1 - _CARRY_OVER**2)], [1, -_CARRY_OVER], random.normal(size=len(track)))
        steady = random.normal(size=count) + self.video_spread * random.normal(size=self.videos)[video]
        missed = steady[track] + 1.2 * bursts > 1.0
        if self.early:
            missed = np.where(group[track] == 1, age < np.bincount(track, missed)[track], missed)

        # Each person has their own lane, so that no detection can go to another.
        lane = pd.Series(video).groupby(video).cumcount().to_numpy()[track]
        boxes = np.column_stack(
            [10 + 90 * (lane % 14) + age, 10 + 120 * (lane // 14), *np.tile([[40], [100]], len(age))]
        )
        boxes = boxes.astype(np.float64)
        of_image = np.repeat(np.arange(self.videos), self.frames)
        of_images = {"video": of_image.astype(str), "night": np.where(of_image % 2, "true", "false")}
        of_boxes = {"track_id": track.astype(str), ATTRIBUTE: np.array(["A", "B"])[group[track]]}
        labels = synthetic_labels(image, boxes, *(pd.DataFrame(one, dtype="category") for one in (of_images, of_boxes)))
        labels.images["frame"] = np.tile(np.arange(self.frames, dtype=np.float64), self.videos)
        hits = boxes[~missed] + random.normal(size=(np.count_nonzero(~missed), 4)) * 1.5
        return labels, Detections("synthetic", image[~missed], hits, random.uniform(0.55, 1, len(hits)))
