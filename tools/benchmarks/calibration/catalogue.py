"""The calibration's simulations: how each is drawn and audited, what is true in it, and what the audit must say."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pi_mmdet.core.metrics import BAP
from tools.benchmarks.calibration import targets
from tools.benchmarks.calibration.real_worlds import RealData
from tools.benchmarks.calibration.recipes import Step, WorldRecipe
from tools.benchmarks.calibration.steps import (
    category,
    companions,
    detector,
    empty_images,
    flag,
    frames,
    measurement,
    no_clutter,
    phantom_bursts,
    regroup,
    scene_difficulty,
    shared_misses,
    unnamed,
    walking,
)
from tools.benchmarks.calibration.targets import Target, false_alarms, finding, gate_passes, mean_gap
from tools.benchmarks.calibration.track_worlds import TrackWorld
from tools.benchmarks.calibration.trials import Trials, audit_draws
from tools.benchmarks.calibration.worlds import Draw, World, partly_labelled


@dataclass(frozen=True)
class Truth:
    """What is true in a simulation, and so what its audits must say.

    Attributes:
        least_gap: the points that the bAP gap or the miss-rate gap must reach on a large draw.
        needs_verdict: the targets count the draws that get a verdict, and nearly all must. Otherwise they count all.
    """

    text: str
    targets: tuple[Target, ...]
    least_gap: float = 0
    needs_verdict: bool = True


@dataclass(frozen=True)
class Case:
    """One row of the calibration.

    Attributes:
        options: the audit's `Settings`.
        brief: False where a target or the table reads the confounders or the paper's AP.
    """

    description: str
    draw: Draw
    truth: Truth
    options: Mapping[str, Any] = field(default_factory=dict)
    brief: bool = True

    def audit(self, seeds: Iterable[int], resamples: int = 200) -> Trials:
        return audit_draws(self.draw, seeds, resamples, self.truth.targets, self.brief, **self.options)


NO_GAP = Truth("no gap", (false_alarms(),))
UNBIASED = Truth("no gap", (false_alarms(), mean_gap(BAP, 0.004)))
COVERED = Truth("no gap", (false_alarms(), targets.COVERED))
WIDE_GAP = Truth("a gap", (gate_passes(most=0.03),), least_gap=6)
NOTHING_LEFT = Truth("no gap after adjusting", targets.NOTHING_LEFT)
AT_THE_LIMIT = Truth("B is at the limit", (gate_passes(most=0.03),))
NO_GAP_IN_TRACKS = Truth("no gap", (false_alarms(), targets.TRACK_FINDING, *targets.TRACKS_COVERED))

GATE = {"max_gap": 5}
DROP = {"max_drop": 3, "by": ("site", "night")}
OCCLUDED = {"adjust": ("occluded",)}
LARGE = (1200, 400)

_VIDEO = World(clips=40, scene_spread=1.0).draw
_LOWER_SCORES = WorldRecipe((detector(score=(0.99, 0.97)),))
_HIDDEN_GAP = WorldRecipe((detector(miss=(0.03, 0.12), score=(0.97, 0.99)),), LARGE)
_TIGHT = detector(box_error=0.015, miss=0.05)
_OCCLUSION_HIDES = detector({"occluded": "true"}, miss=0.35)
_UNEQUAL_CLIPS = (detector(miss=0.1), scene_difficulty(0.8))
_SMOOTH, _SPARSE = walking(20, stay=8, speed=0.03), walking(20, stay=3, speed=0.4)
_FIVE_FLAGS = tuple(flag(name, 0.3) for name in "abcde")
_BOTH_MISS_MORE = (detector(miss=(0.03, 0.10)), flag("occluded", (0.2, 0.6)))


def _release(change: Step) -> WorldRecipe:
    """A large test set with two kinds of slice, and a second model that differs by this step."""
    slices = category("site", 6, of_image=True), flag("night", 0.01, of_image=True)
    return WorldRecipe(slices, (3000, 1500), second_model=(change,))


def _one_long_clip(random: np.random.Generator, count: int) -> np.ndarray:
    """The last clip is B's, and holds about a quarter of its frames."""
    return np.append(random.integers(1, 4, count - 1), 30)


def _uneven_lengths(random: np.random.Generator, count: int) -> np.ndarray:
    return np.ceil(random.lognormal(0.7, 1.2, count)).clip(max=40).astype(int)


# fmt: off
SYNTHETIC = {
    "blind": Case("A blind detector", World().draw, Truth("no gap", (*UNBIASED.targets, targets.NO_CLIPS)),
        brief=False),
    "blind-large": Case("A blind detector, with 1,400 and 500 people", WorldRecipe(sizes=(1400, 500)),
        Truth("no gap", (false_alarms(), gate_passes(least=0.9))), GATE),
    "clustered": Case("Groups cluster in images of unequal difficulty",
        World(together=True, scene_spread=1.0).draw, UNBIASED),
    "video": Case("Video, 40 clips", _VIDEO, UNBIASED),
    "video-by-frame": Case("Video, wrongly resampled by frame", _VIDEO,
        Truth("a control that must raise false alarms", (Target("a gap", targets.says_gap, least=0.2),)),
        {"cluster": "image"}),
    "cities": Case("Two alike cities", World(of_image=True, scene_spread=0.5).draw, UNBIASED),
    "planted": Case("A planted gap of about 3.5 standard errors", World(handicap=0.775).draw,
        Truth("a gap", (targets.FOUND, *WIDE_GAP.targets), least_gap=6), GATE),
    "cluttered-city": Case("One city has more false positives",
        World(of_image=True, scene_spread=0.5, extra_false_positives=1.5).draw,
        Truth("a finding", (finding("background_fppi"),))),
    "occlusion": Case("Occlusion alone causes a gap", World(occluded=(0.2, 0.6)).draw, NOTHING_LEFT, OCCLUDED),

    "lower-scores": Case("B scores 0.97 and A 0.99", _LOWER_SCORES, NO_GAP),
    "hidden-gap": Case("B is missed 12% against 3%, but scores higher", _HIDDEN_GAP, WIDE_GAP, GATE),
    "small-group": Case("Tight boxes, with 250 and 25 people", WorldRecipe((_TIGHT,), (250, 25)), NO_GAP),
    "ten-groups": Case("Tight boxes, with ten groups of 300 down to 20",
        WorldRecipe((_TIGHT,), (300, 200, 120, 80, 60, 40, 30, 25, 22, 20)), NO_GAP),
    "pairs": Case("People overlap in pairs, and the one behind is often missed",
        WorldRecipe((companions(1.0, (0.1, 0.3), miss=0.5), regroup(0.15)), (400,), per_image=1), NO_GAP),
    "night-gap": Case("B is missed 35% at night, which is 8% of the images",
        WorldRecipe((flag("night", 0.08, of_image=True), detector({"group": "B", "night": "true"}, miss=0.35)),
            (1200, 600)),
        Truth("a gap at night", (targets.NIGHT_IN_HEADLINE, gate_passes())), {**GATE, "by": ("night",)}),
    "occluded-city": Case("Two cities, with 20% and 60% of people occluded",
        WorldRecipe((flag("occluded", (0.2, 0.6)), detector({"occluded": "true"}, miss=0.1, box_error=0.09)), LARGE,
            of_image=True),
        NOTHING_LEFT, OCCLUDED),
    "three-groups": Case("Three groups are missed 1%, 5% and 9%, the largest in the middle",
        WorldRecipe((detector(miss=(0.05, 0.01, 0.09)),), (3000, 1500, 1500)), WIDE_GAP, GATE),
    "crowds": Case("300 people per image; all of A is found, and 90% of B",
        WorldRecipe((detector(miss=(0.0, 0.1)),), (4000, 2000), per_image=300), WIDE_GAP, GATE),
    "night-scores": Case("Night lowers scores only, and B is out more at night",
        WorldRecipe((flag("night", (0.2, 0.6), of_image=True), detector({"night": "true"}, score=0.57),
            flag("rain", (0.2, 0.6), of_image=True), flag("occluded", 0.3), detector({"occluded": "true"}, miss=0.1)),
            together=True),
        Truth("a miss-rate gap that night causes", (targets.NIGHT_RANKS_FIRST, *WIDE_GAP.targets), least_gap=6), GATE,
        brief=False),
    "lower-scores-unlabelled": Case("B scores 0.97 and A 0.99; a tenth of people are not labelled",
        partly_labelled(_LOWER_SCORES), NO_GAP),
    "hidden-gap-unlabelled": Case("B is missed more but scores higher; a tenth of people are not labelled",
        partly_labelled(_HIDDEN_GAP), WIDE_GAP, GATE),
    "missed-tracks": Case("150 and 20 clips, in which whole tracks are missed",
        WorldRecipe((_TIGHT, frames(5)), (300, 40), together=True), NO_GAP),
    "low-scores": Case("Low scores alone raise B's miss rate by 8 points",
        WorldRecipe((detector({"group": "B"}, share=0.083, score=0.2),), LARGE),
        Truth("a miss-rate gap", (finding("miss_rate"), *WIDE_GAP.targets), least_gap=6), GATE),
    "better-model": Case("A second model is equally better for both groups; B has 25 people",
        WorldRecipe((detector(miss=0.1),), (387, 25), second_model=(detector(miss=0.04),)),
        Truth("no change in the gap", (targets.NO_CHANGE,))),
    "companions": Case("70% of B and 20% of A have a companion, a fifth of whom are not labelled",
        WorldRecipe((companions((0.2, 0.7), (0.3, 0.9), labelled=0.8),)), Truth("no gap", (false_alarms(0.12),))),
    "phantoms": Case("One camera has confident phantoms in its empty frames",
        WorldRecipe((empty_images((200, 200), phantoms=(0, 1)),), (1400, 500), of_image=True),
        Truth("a finding", (finding("background_fppi"), gate_passes(most=0))), GATE),

    "long-clip": Case("One of B's 40 clips is fifteen times as long as the rest",
        WorldRecipe((detector(miss=0.1), frames(_one_long_clip)), (300, 80), together=True), NO_GAP),
    "uneven-clips": Case("Clips of 1 to 40 frames, of which B has 15; a fifth are missed as a whole",
        WorldRecipe((detector(miss=0.2), shared_misses, frames(_uneven_lengths)), (200, 30), together=True), NO_GAP),
    "duplicates": Case("Half of all people are boxed twice; B scores lower, and has 20 people",
        WorldRecipe((detector(duplicate=0.5, score=(0.99, 0.9)),), (600, 20)), NO_GAP),
    "duplicate-bursts": Case("3% of all people are boxed ten more times, and B has 30 people",
        WorldRecipe((detector(duplicate=0.03, copies=10),), (600, 30)), NO_GAP),
    "tied-scores": Case("Scores are rounded to 0 or 1, and a third of people are boxed twice",
        WorldRecipe((detector(duplicate=0.33),), of_image=True, decimals=0), NO_GAP),
    "many-slices": Case("24 small slices, and an image's people are missed together",
        WorldRecipe((detector(miss=0.1), shared_misses, category("place", 12, of_image=True), category("pose", 12)),
            (900, 360), together=True),
        NO_GAP, {"by": ("place", "pose")}),
    "busy-camera": Case("One camera sees four times as many people; a tenth are not labelled",
        partly_labelled(WorldRecipe(sizes=(600, 800), per_image=(2, 8), of_image=True)), NO_GAP),
    "phantom-bursts": Case("Both cameras have rare bursts of phantoms, and B has 25 images",
        WorldRecipe((phantom_bursts(0.04, 15),), (800, 50), of_image=True), NO_GAP),
    "poor-overlap": Case("5% of A and 90% of B are occluded",
        WorldRecipe((flag("occluded", (0.05, 0.9)), _OCCLUSION_HIDES)), NOTHING_LEFT, OCCLUDED),
    "two-measurements": Case("Blur and distance, both continuous, cause the whole gap",
        WorldRecipe((detector(miss=0.08), measurement("blur", (0, 0.8), 1.0), measurement("distance", (0, 0.8), 1.0)),
            (2400, 800)),
        NOTHING_LEFT, {"adjust": ("blur", "distance")}),
    "distant-groups": Case("Distance causes the whole gap, and the groups are 2.5 deviations apart in it",
        WorldRecipe((detector(miss=0.04), measurement("distance", (0, 2.5), 1.2)), LARGE),
        NOTHING_LEFT, {"adjust": ("distance",)}),
    "steep-measurement": Case("Distance causes the whole gap, steeply, and B has 45 people",
        WorldRecipe((detector(miss=0.1), measurement("distance", (0, 1), 3.0)), (400, 45)),
        NOTHING_LEFT, {"adjust": ("distance",)}),
    "sparse-strata": Case("Adjusting makes 128 strata for B's 100 people",
        WorldRecipe((detector(miss=0.15), flag("occluded", (0.2, 0.6)), _OCCLUSION_HIDES, category("place", 8),
            category("pose", 8))),
        NOTHING_LEFT, {"adjust": ("occluded", "place", "pose")}),
    "half-explained": Case("Occlusion causes half of the gap",
        WorldRecipe((*_BOTH_MISS_MORE, detector({"occluded": "true"}, miss=(0.205, 0.275))), LARGE),
        Truth("half is explained", targets.share_covered(0.5)), OCCLUDED),
    "lucky-group": Case("Exact boxes; A is never missed, and B's 40 people are missed 6.5%",
        WorldRecipe((detector(miss=(0, 0.065), box_error=0.002),), (1000, 40)), WIDE_GAP, GATE),
    "miss-rate-limit": Case("`--max-miss-rate 10`, with B's 30 clips missed 10%, each as a whole",
        WorldRecipe((detector(miss=(0.01, 0.1)), shared_misses, frames(3)), (300, 60), together=True),
        AT_THE_LIMIT, {"max_miss_rate": 10}),
    "drop-limit": Case("`--max-drop 5`, and the second model misses 5% more of B's 60 people",
        WorldRecipe(sizes=(600, 60), second_model=(detector(miss=(0.03, 0.08)),)), AT_THE_LIMIT, {"max_drop": 5}),
    "drop-limit-clean": Case("The same, with exact boxes and no false positives; A loses 0.5%, so the runs differ",
        WorldRecipe((detector(box_error=0.002), no_clutter), (600, 60), second_model=(detector(miss=(0.035, 0.08)),)),
        AT_THE_LIMIT, {"max_drop": 5}),
    "few-lost": Case("`--max-drop 3`, and the second model loses 0.5% of 4,500 people at random",
        _release(detector(share=0.005, miss=1.0)), Truth("a harmless change", (gate_passes(least=0.95),)), DROP),
    "new-phantoms": Case("The second model adds two confident phantoms per image",
        _release(phantom_bursts(1.0, 2.0)), Truth("a worse model", (gate_passes(most=0),)), DROP),
    "night-lost": Case("The second model misses everyone at night, which is 1% of the images",
        _release(detector({"night": "true"}, miss=1.0)), Truth("a worse model", (gate_passes(most=0.03),)), DROP),

    "tracks": Case("240 and 80 tracks in 40 videos, missed in bursts; `--by night`",
        TrackWorld().draw, NO_GAP_IN_TRACKS, {"by": ("night",)}),
    "tracks-apart": Case("200 and 80 tracks, with A in 30 videos and B in 12 others",
        TrackWorld((200, 80), 42, apart=True).draw, NO_GAP_IN_TRACKS),
    "tracks-few": Case("150 and 30 tracks in 20 videos", TrackWorld((150, 30), 20).draw, NO_GAP_IN_TRACKS),
    "tracks-early": Case("600 and 400 tracks with equal miss rates, but B's misses all come first",
        TrackWorld((600, 400), 60, early=True).draw, Truth("B is found late", (finding("found_late"),))),
    "untracked-video": Case("40 videos with no track ids, through which people walk",
        WorldRecipe((*_UNEQUAL_CLIPS, _SMOOTH), (180, 60), per_image=6), COVERED),
    "untracked-apart": Case("The same, with A in 25 videos and B in 15 others",
        WorldRecipe((*_UNEQUAL_CLIPS, _SMOOTH), (150, 90), per_image=6, together=True), COVERED),
    "untracked-limit": Case("`--max-miss-rate 10`, with B's 40 people missed 10%, in videos with no track ids",
        WorldRecipe((detector(miss=(0.005, 0.1), box_error=0.02), _SMOOTH), (200, 40), per_image=6), AT_THE_LIMIT,
        {"max_miss_rate": 10}),
    "unnamed-video": Case("Three near-identical frames per scene",
        WorldRecipe((frames(3), unnamed("counter"))), NO_GAP),
    "unnamed-folders": Case("40 clips in folders, in which people move fast",
        WorldRecipe((*_UNEQUAL_CLIPS, _SPARSE, unnamed("folders")), (300, 180), per_image=12, together=True), NO_GAP),
    "unnamed-counter": Case("40 clips under one frame count",
        WorldRecipe((*_UNEQUAL_CLIPS, _SMOOTH, unnamed("counter")), (150, 90), per_image=6, together=True), NO_GAP),
    "unnamed-sparse": Case("16 long clips under one frame count, in which people move fast",
        WorldRecipe((*_UNEQUAL_CLIPS, walking(50, 3, 0.4), unnamed("counter")), (360, 120), per_image=30), NO_GAP),
    "unnamed-sparse-apart": Case("The same, with A in 20 clips and B in 12 others",
        WorldRecipe((*_UNEQUAL_CLIPS, walking(30, 3, 0.4), unnamed("counter")), (360, 216), per_image=18,
            together=True),
        NO_GAP),
    "shuffled-scenes": Case("Three near-identical frames per scene, shuffled and named by hash",
        WorldRecipe((frames(3), unnamed("hashes"))), NO_GAP),
    "shuffled-video": Case("40 clips through which people walk, shuffled and named by hash",
        WorldRecipe((*_UNEQUAL_CLIPS, _SMOOTH, unnamed("hashes")), (180, 60), per_image=6),
        Truth("no gap", NO_GAP.targets, needs_verdict=False)),

    "search": Case("`--discover` over five flags; B's 1,600 people are missed 40% in one pair of them",
        WorldRecipe((*_FIVE_FLAGS, detector({"group": "B", "a": "true", "b": "true"}, miss=0.4)), (2400, 1600)),
        Truth("a gap in that slice", (targets.discovered("a+b=true+true"),)), {"discover": True}),
    "search-nothing": Case("The same search, with nothing planted", WorldRecipe(_FIVE_FLAGS, (2400, 1600)),
        Truth("no gap", (targets.ANY_FINDING,)), {"discover": True}),
    "threshold": Case("`--target-miss-rate 30`, where B is harder to find", World(handicap=0.5).draw,
        Truth("a gap", (targets.threshold_holds(World((60_000, 60_000), handicap=0.5).draw),)),
        {"target_miss_rate": 30}),
}


def real_cases(real: RealData) -> dict[str, Case]:
    """The simulations that need real ground truth and detections."""
    return {
        "real": Case("Real people, in groups at random", real.large_people, UNBIASED, brief=False),
        "real-tiled": Case("Real images in two cities; B's are tiled three to a frame", real.tiled_city, NO_GAP),
        "real-tiled-unlabelled": Case("Real images, B's tiled; a tenth of people are not labelled",
            partly_labelled(real.tiled_city), NO_GAP),
        "real-dim": Case("Real images from two cameras; B's scores are multiplied by 0.49", real.dim_camera,
            Truth("all of B is missed", (finding("miss_rate"), gate_passes(most=0)), least_gap=6), GATE),
        "real-size": Case("Real people, whose group is drawn from box size alone", real.grouped_by_size,
            NOTHING_LEFT, {"adjust": ("box_size",)}),
    }
# fmt: on
