from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pi_mmdet import InputError
from pi_mmdet.core.settings import Settings
from pi_mmdet.formats import load_labels
from pi_mmdet.grouping.plan import make_plan
from tests.oracle import make_labels

COUNT = 60
LABELS = make_labels(
    np.arange(COUNT) // 2,
    [[200 * (row % 2), 0, 10 + row, 10 + row] for row in range(COUNT)],
    COUNT // 2,
    {
        "skin_tone": ["LS", "LS", "DS", "unknown"] * 15,
        "age": np.arange(COUNT, dtype=float),
        "stage": ["adult"] * 40 + ["child"] * 19 + [None],
    },
    {"time_of_day": ["night", "daytime"] * 15, "video": [f"clip{image // 5}" for image in range(28)] + [None] * 2},
)


def sizes(groups):
    return {name: int(members.sum()) for name, members in groups.items()}


def slices(*by, **options):
    plan = make_plan(LABELS, Settings(by=by, **options))
    return sizes({within.name: within.people for within in plan.slices[1:]})


def test_an_intersection_leaves_out_whoever_is_unknown_in_either():
    plan = make_plan(LABELS, Settings(attribute="Skin_Tone+stage"))
    assert sizes(plan.groups) == {"LS+adult": 20, "DS+adult": 10, "DS+child": 5, "LS+child": 10}
    assert plan.factor.image_codes is None


def test_an_intersection_of_image_attributes_owns_its_images():
    assert make_plan(LABELS, Settings(attribute="timeofday+videoName")).factor.image_codes is not None


def test_numbers_fall_into_bins_whose_names_say_who_is_in_them():
    assert slices("age/2", attribute="time_of_day") == {"age=0..29.5": 30, "age=29.5..59": 30}
    assert slices("age@18@40") == {"age=0..18": 18, "age=18..40": 22, "age=40..59": 20}
    assert list(slices("age", attribute="time_of_day").values()) == [20, 20, 20]


def test_box_size_and_crowding_are_built_in():
    assert slices("box_size@20") == {"box_size=10..20": 10, "box_size=20..69": 50}
    boxes = [[0, 0, 10, 10], [5, 0, 10, 10], [50, 0, 10, 10], [59, 0, 11, 10], [100, 0, 10, 10]]
    plan = make_plan(make_labels([0] * 5, boxes, 1), Settings(by=("crowding",)))
    assert [np.flatnonzero(within.people).tolist() for within in plan.slices[1:]] == [[4], [2, 3], [0, 1]]


def test_people_in_no_slice_are_reported():
    notes = make_plan(LABELS, Settings(attribute="time_of_day", by=("stage",), cluster="image")).notes
    assert [note.text for note in notes] == ["1 counted people have no stage, and are in none of its slices."]


def test_videos_are_resampled_whole_unless_told_otherwise():
    by_video, by_image = (make_plan(LABELS, Settings(cluster=cluster)) for cluster in (None, "image"))
    assert (by_video.settings.cluster, len(set(by_video.cluster))) == ("video", 6 + 2)
    assert (by_image.settings.cluster, len(set(by_image.cluster))) == (None, 30)


def test_without_groups_only_all_is_scored():
    plan = make_plan(make_labels([0], [[0, 0, 9, 9]], 1), Settings())
    assert plan.groups == {} and plan.settings.attribute is None
    assert "--groups" in plan.notes[0].text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attribute": "skin_ton"}, "Did you mean 'skin_tone'"),
        ({"by": ("contrast",)}, "--images"),
        ({"by": ("skin_tone",)}, "makes the groups"),
        ({"by": ("stage/2",)}, "holds text"),
        ({"by": ("age/x",)}, "Cannot read the bins"),
        ({"by": ("age/2", "age/4")}, "two ways"),
        ({"reference": "XS"}, "Name one of: DS, LS"),
        ({"cluster": "age"}, "differs between the people of image '00000.jpg'"),
        ({"cluster": "clip"}, "No attribute 'clip'"),
        ({"classes": ("walker",)}, "Its classes are: `person`"),
    ],
)
def test_settings_that_do_not_fit_the_labels(options, message):
    with pytest.raises(InputError, match=message):
        make_plan(LABELS, Settings(**options))


def test_a_whole_images_attribute_given_box_by_box_is_pointed_out():
    def notes(cities):
        labels = make_labels(np.arange(20) // 2, [[0, 0, 9, 9]] * 20, 10, {"city": cities})
        return [note.text for note in make_plan(labels, Settings(attribute="city", cluster="image")).notes]

    assert "No image mixes the groups" in notes(["A"] * 10 + ["B"] * 10)[0]
    assert notes(["A", "B"] * 10) == []


def test_whole_number_codes_are_refused_and_each_keeps_them_apart():
    labels = replace(LABELS, image_attributes=LABELS.image_attributes.assign(site=np.arange(30) % 15 + 1.0))

    def refused(**options):
        try:
            make_plan(labels, Settings(**options))
        except InputError as error:
            return "site/each" in str(error)
        return False

    assert refused(attribute="site") and refused(by=("site",)) and refused(adjust=("site+stage",))
    assert not (refused(by=("site/3",)) or refused(by=("site/each",)) or refused(by=("age",)))
    assert sizes(make_plan(labels, Settings(attribute="site/each")).groups) == {str(site): 4 for site in range(1, 16)}
    plan = make_plan(labels, Settings(by=("site/each",), adjust=("site/each",)))
    assert (len(plan.slices), len(plan.adjust[0].levels), plan.adjust[0].numbers) == (16, 15, None)


def test_none_is_a_group_and_codes_kept_as_text_can_still_be_binned():
    labels = load_labels(LABELS, pd.DataFrame({"image": LABELS.images["name"], "aids": ["none", 1, 2] * 10}))
    assert sizes(make_plan(labels, Settings(attribute="aids")).groups) == {"1": 20, "2": 20, "none": 20}
    assert sizes(make_plan(labels, Settings(attribute="aids@1.5")).groups) == {"1..1.5": 20, "1.5..2": 20}
