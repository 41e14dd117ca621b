import io

import pandas as pd
import pytest

from pi_mmdet import InputError
from pi_mmdet.formats import load_labels
from pi_mmdet.formats.tones import fold_tones
from tests.formats.street import Street, values, warnings_of

CORNERS = "x1,y1,x2,y2"


@pytest.fixture(scope="module")
def bare(street):
    return load_labels(street.frames())


@pytest.mark.parametrize("by", ["label_id", CORNERS])
@pytest.mark.parametrize(
    "retype",
    [
        str,
        str.upper,
        lambda text: text.replace(".jpg", ""),
        lambda text: text.replace("\n", "\nC:\\data\\val\\").removesuffix("C:\\data\\val\\"),
        lambda text: text.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg"),
        lambda text: "Skin tones, second pass\n\n" + text.replace("skin_tone", "Skin Tone") + text.split("\n")[1],
    ],
)
def test_tables_join_by_id_or_overlap(by, retype, street, bare, save):
    labels = load_labels(bare, save("groups.csv", retype(street.table(by))))
    street.assert_labels(labels)
    assert (warnings_of(labels), [source.role for source in labels.sources]) == ("", ["labels", "groups"])


def test_a_dataframe_with_float_ids_and_coco_image_ids(street):
    frame = pd.read_csv(io.StringIO(street.table()), dtype={"label_id": float})
    street.assert_labels(load_labels(street.frames(), frame.set_index("image")))
    by_id = pd.DataFrame({"image_id": range(30), "city": ["Ulm", "Graz"] * 15})
    assert values(load_labels(street.coco(), by_id).image_attributes["city"]) == ["Ulm", "Graz"] * 15


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_release_joins_onto_relabelled_frames(seed, save, tmp_path):
    street, other_split = Street(seed, 10), Street(seed + 100, 10)
    save("annotations/bdd100kstyle/bdd100k.json", other_split.release() + street.release())
    save("annotations/cocostyle/train.json", other_split.coco())
    save("annotations/cocostyle/val.json", street.coco())
    for each in street.things:
        each.box, each.id, each.occluded = [each.box[0] + 2, *each.box[1:]], each.id + 999, not each.occluded
    for name in ("annotations", "annotations/bdd100kstyle/bdd100k.json", "annotations/cocostyle/val.json"):
        labels = load_labels(street.frames({"person": "pedestrian"}), tmp_path / name)
        street.assert_labels(labels)
        assert not warnings_of(labels)


def test_a_person_whom_the_labels_lack_does_not_take_a_neighbours_box(save):
    frames = [{"name": "a", "labels": [{"category": "person", "box2d": {"x1": 0, "y1": 0, "x2": 39, "y2": 99}}]}]
    labels = load_labels(frames, save("g.csv", f"image,{CORNERS},skin_tone\na,10,0,49,99,DS\na,1,0,40,99,LS\n"))
    assert values(labels.attribute("skin_tone")) == ["LS"]
    assert "1 of 2 rows match no box (lines 2)" in warnings_of(labels)


def test_image_tables_give_numbers_flags_and_words(street, bare, save):
    first, second, third = street.stems[:3]
    text = f"image;contrast;wet;region\n{first};1.058,5;Yes;NA\n{second};-;no;EU\n{third};7;;eu\nelse.jpg;1;no;EU\n"
    labels = load_labels(bare, save("g.csv", text))
    assert {name: values(labels.image_attributes[name])[:4] for name in ("contrast", "wet", "region")} == {
        "contrast": [1058.5, None, 7, None],
        "wet": ["true", "false", None, None],
        "region": ["NA", "EU", "EU", None],
    }
    assert "1 of 4 rows match no box or image" in labels.notes[-1].text


def test_a_dash_or_a_question_mark_makes_no_group(street, bare):
    labels = load_labels(bare, pd.DataFrame({"image": street.names[:4], "city": ["Oslo", "-", "?", "none"]}))
    assert values(labels.image_attributes["city"])[:4] == ["Oslo", None, None, "none"]


def test_one_group_typed_in_several_ways_is_one_group(street, bare):
    typed = ["Z\u00fcrich", "Z\u00fcrich", "zu\u0308rich", "Z\u00fcrich.", "\uff3a\u00fcrich\u00a0"]
    labels = load_labels(bare, pd.DataFrame({"image": street.names[:5], "city": typed}))
    assert values(labels.image_attributes["city"])[:5] == typed[:1] * 5


def test_tables_add_up_and_replace_the_labels_own_values(street, bare, save):
    header, *rows = street.table().splitlines()
    halves = [save(f"{half}.csv", "\n".join([header, *rows[half::2], rows[0]])) for half in (0, 1)]
    street.assert_labels(load_labels(bare, halves))
    flipped = load_labels(street.coco(), save("g.csv", street.table(tones={"LS": "DS"})))
    assert "LS" not in values(flipped.attribute("skin_tone"))
    assert "replaces the labels' own `skin_tone`" in flipped.notes[-1].text


def test_numbers_fold_by_their_scale_and_stay_available(street, bare, save):
    table = save("g.csv", street.table(tones={"LS": 3, "DS": 4}))
    stated = load_labels(bare, table, tone_scale="fitzpatrick")
    street.assert_labels(stated)
    assert not warnings_of(stated)
    assert set(stated.attribute("fitzpatrick").dropna()) == {3, 4}

    monk = street.table(tones={"LS": 5, "DS": 10})
    with pytest.raises(InputError, match=r"line \d+.*--tone-scale monk"):
        load_labels(bare, save("g.csv", monk))
    named = load_labels(bare, save("named.csv", monk.replace("skin_tone", "Monk")))
    for labels in (load_labels(bare, table, tone_scale="monk"), named):
        street.assert_labels(labels)
        assert values(labels.attribute("monk")) == [{"LS": 5, "DS": 10}.get(each.tone) for each in street.things]


def test_tones_as_people_type_them():
    typed = {"l": "LS", " Light ": "LS", "III": "LS", "type iv": "DS", 6.0: "DS", "D": "DS", "": None, None: None}
    typed |= {"Dark-skinned": "DS", "Fitzpatrick 1-3": "LS", "not-a-person": "not_person"}
    typed |= dict.fromkeys(["-1,0", "-1.00", "\N{MINUS SIGN}1"], "unknown")
    typed |= {-1: "unknown", "Not sure": "unknown", "Not a person": "not_person", "not_person": "not_person"}
    assert fold_tones(typed, None, "votes") == list(typed.values())
    assert fold_tones([5, 6], "monk", "votes") == ["LS", "DS"]
    for bad, scale in (("medium", None), (0, None), (2.5, None), (11, "monk"), ("IV", "monk"), ("LS", "other")):
        with pytest.raises(InputError):
            fold_tones([bad], scale, "votes")


def test_a_table_for_another_label_version_is_refused(street, save):
    table = save("g.csv", street.table())
    with pytest.raises(InputError, match="match no box.*another version"):
        load_labels(street.frames(ids=lambda number: number + 5000), table)
    # The same ids, given out in another order within each image.
    with pytest.raises(InputError, match="off by one"):
        load_labels(street.frames(ids=lambda number: number ^ 1), table)
    with pytest.raises(InputError, match="none of its images.*same split"):
        load_labels(Street(1).frames(), table)


def test_a_box_overrules_a_stale_id(street, save):
    table = pd.read_csv(io.StringIO(street.table(CORNERS))).assign(label_id=[each.id for each in street.toned])
    street.assert_labels(load_labels(street.frames(ids=lambda number: number ^ 1), table))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label_id,skin_tone\n{0},0,LS\n\n{0},0,DS", "line 2 and .*line 4 disagree about one box"),
        ("image,skin_tone\n{0},LS\n{0},DS", "disagree about one image.*add `label_id`"),
        ("image,label_id,skin_tone\n{0},0,LS\n{0},1.23E+11,DS", "line 3: a spreadsheet turned an id into 1.23E"),
        ("image,label_id,skin_tone\n{0},0,beige", "line 2: 'beige' is not a skin tone"),
        ("image,x1,y1,x2,y2,age\n{0},1,2,wide,4,7", "line 2: 'wide' is not a number"),
        ("image,x1,y1,x2,y2,age\n{0},0.1,0.2,0.3,0.4,7", "corners in pixels"),
        ("image,x1,y1,x2,y2,age\n{0},1,2,,4,7", "line 2 lacks one of"),
        ("image,x1,y1,age\n{0},1,2,7", "needs the columns"),
        ("image\tsize\n{0}\t1,234", "'1,234' could be 1234 or 1.234"),
        ("image;size\n{0};900\nb;1.037", "'1.037' could be 1037"),
        ("image,contrast\n{0},58,39", "line 2: 3 cells"),
        ("image,timeofday,Time of day\n{0},night,night", "both mean `time_of_day`"),
        ("photo,skin_tone\n{0},LS", "no `image` column"),
        ("image,label_id\n{0},0", "no attribute column"),
        ("image,label_id,skin_tone\n", "no rows"),
    ],
)
def test_bad_tables_name_the_line(text, message, street, bare, save):
    with pytest.raises(InputError, match=f"g.csv.*{message}"):
        load_labels(bare, save("g.csv", text.format(street.names[0])))


def test_a_stray_word_does_not_turn_numbers_into_groups(street, bare):
    table = pd.DataFrame({"image": street.names, "contrast": [*range(29), "high"]})
    with pytest.raises(InputError, match="line 31: `contrast` holds numbers, but 'high'"):
        load_labels(bare, table)
