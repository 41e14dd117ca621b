"""Simulations made from real labels and detections. Their groups are drawn at random, so the true gap is known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pi_mmdet.core.arrays import Flags, Ints
from pi_mmdet.core.tables import BOX_COLUMNS, Detections, Labels
from pi_mmdet.core.vocabulary import MIN_LABELLING_AREA
from tools.benchmarks.calibration.worlds import ATTRIBUTE, draw_lots, synthetic_labels


@dataclass(frozen=True)
class RealData:
    """Each method is a simulation: it takes a seed, and gives the ground truth and the detections."""

    labels: Labels
    detections: Detections

    def large_people(self, seed: int) -> tuple[Labels, Detections]:
        """Groups of the paper's sizes, among the people who are large enough to label."""
        large = (self.labels.boxes["w"] * self.labels.boxes["h"] >= MIN_LABELLING_AREA).to_numpy()
        return draw_lots(self.labels, self._countable & large, seed), self.detections

    def tiled_city(self, seed: int) -> tuple[Labels, Detections]:
        """Two cities, of which B has three images side by side in each frame."""
        labels, found = self._sample(np.random.default_rng(seed), 600)
        half = len(labels.images) // 2
        frame, tile = np.divmod(np.arange(len(labels.images) - half), 3)
        frame, tile = np.append(np.arange(half), half + frame), np.append(np.zeros(half), tile)
        shift = np.outer(tile, [2 * (labels.boxes["x"] + labels.boxes["w"]).max(), 0, 0, 0])
        image = labels.boxes["image"].to_numpy()
        boxes = labels.boxes[BOX_COLUMNS].to_numpy() + shift[image]
        cities = _groups(np.arange(frame.max() + 1) >= half)
        tiled = synthetic_labels(frame[image], boxes, cities, labels.box_attributes, size=(np.nan, np.nan))
        return tiled, replace(found, image=frame[found.image], boxes=found.boxes + shift[found.image])

    def dim_camera(self, seed: int) -> tuple[Labels, Detections]:
        """Two cameras, of which B has its scores multiplied by 0.49."""
        labels, found = self._sample(np.random.default_rng(seed), 600)
        in_b = np.arange(len(labels.images)) % 2 == 1
        scores = np.where(in_b[found.image], 0.49, 1) * found.scores
        return replace(labels, image_attributes=_groups(in_b)), replace(found, scores=scores)

    def grouped_by_size(self, seed: int) -> tuple[Labels, Detections]:
        """The smaller a person's box, the likelier that they are in B: from 10% for the largest to 70%."""
        random = np.random.default_rng(seed)
        labels, found = self._sample(random, 600)
        rank = (labels.boxes["w"] * labels.boxes["h"]).rank(pct=True).to_numpy()
        return replace(labels, box_attributes=_groups(random.random(len(rank)) < 0.7 - 0.6 * rank)), found

    @property
    def _countable(self) -> Flags:
        return self.labels.is_person() & ~(self.labels.boxes["crowd"] | self.labels.boxes["ignore"]).to_numpy()

    def _sample(self, random: np.random.Generator, count: int) -> tuple[Labels, Detections]:
        """The people and detections of up to `count` images in a random order, with no attributes."""
        total = len(self.labels.images)
        place: Ints = random.permutation(total)
        image = place[self.labels.boxes["image"].to_numpy()]
        kept = self._countable & (image < count)
        labels = synthetic_labels(
            image[kept],
            self.labels.boxes[BOX_COLUMNS].to_numpy()[kept],
            pd.DataFrame(index=range(min(count, total))),
            pd.DataFrame(index=range(np.count_nonzero(kept))),
            size=(np.nan, np.nan),
        )
        found, image = self.detections, place[self.detections.image]
        kept = image < count
        return labels, Detections(found.name, image[kept], found.boxes[kept], found.scores[kept])


def _groups(in_b: Flags) -> pd.DataFrame:
    return pd.DataFrame({ATTRIBUTE: pd.Categorical.from_codes(in_b.astype(int), ["A", "B"])})
