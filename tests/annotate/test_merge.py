import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from statsmodels.stats import inter_rater, proportion

import pi_mmdet
from pi_mmdet.annotate.collecting import collect_votes
from pi_mmdet.annotate.comparing import compare_label_sets
from pi_mmdet.annotate.merging import merge_votes
from pi_mmdet.annotate.server.store import Rules, VoteStore
from pi_mmdet.annotate.tasks.folder import read_tasks
from pi_mmdet.annotate.tasks.scheme import load_scheme
from pi_mmdet.annotate.votes.quality.assessment import read_quality
from pi_mmdet.annotate.votes.quality.summary import left_out_sentences
from pi_mmdet.cli import main
from pi_mmdet.core.errors import InputError
from pi_mmdet.formats import load_labels
from tests.annotate.scenes import AGE_SCHEME, BOXES, ids, merge, prepare, write_scenes, write_votes

SAMPLES = Path(__file__).parents[1] / "samples" / "labelling_v1"

# The votes; then what majority and unanimous make of them.
CASES = [
    ("LS LS LS", "LS unanimous", "LS unanimous"),
    ("DS LS DS", "DS split", "discarded"),
    ("LS DS U", "discarded", "discarded"),
    ("U -1 LS", "unknown split", "discarded"),
    ("N N N", "not_person unanimous", "not_person unanimous"),
    ("\N{MINUS SIGN}1 \N{FULLWIDTH DIGIT FIVE} -1", "unknown split", "discarded"),
    ("1 2 3", "LS unanimous", "LS unanimous"),
    ("DS", "unfinished", "unfinished"),
    ("DS DS", "DS unanimous", "DS unanimous"),
    ("DS LS", "discarded", "discarded"),
    ("DS DS LS LS", "discarded", "discarded"),
    ("DS DS LS U N", "discarded", "discarded"),
    ("DS DS LS LS DS", "DS split", "discarded"),
]


def outcomes(consensus):
    return [f"{row.label} {row.agreement}".strip() or row.status for row in consensus.itertuples()]


def merged(*sources, tasks=(), tone_scale=None, assume=(), **options):
    return merge_votes(collect_votes(sources, tasks, tone_scale=tone_scale, assume=assume), **options)


def told(result):
    return " ".join(note.text for note in result.quality.notes)


@pytest.mark.parametrize(("rule", "column"), [("majority", 1), ("unanimous", 2)])
def test_each_rule_on_ties_and_on_few_and_many_votes(tmp_path, rule, column):
    votes = write_votes(tmp_path / "votes.csv", {f"i{n}": case[0] for n, case in enumerate(CASES)})
    assert outcomes(merged(votes, rule=rule, tone_scale="fitzpatrick").consensus) == [case[column] for case in CASES]


def test_one_labeller_is_enough_only_when_asked(tmp_path):
    votes = write_votes(tmp_path / "votes.csv", {"a": "LS", "b": "DS"})
    assert "pass --min-votes 1" in told(merged(votes))
    consensus, agreement = merge(votes, "--min-votes", 1, out=tmp_path / "out", draw=True)
    assert outcomes(consensus) == ["LS single", "DS single"] and agreement["fleiss_kappa"] is None


def test_the_experts_known_answers(real_data, tmp_path, capsys):
    consensus, agreement = merge(real_data / "fitzpatrick17k" / "expert_votes.csv", out=tmp_path)
    assert Counter(consensus["label"]) == {"LS": 202, "DS": 113, "unknown": 5}
    assert (consensus["agreement"] == "unanimous").sum() == agreement["unanimous"] == 257
    assert agreement["fleiss_kappa"] == pytest.approx(0.7283, abs=5e-5)
    assert sum(bar["items"] for bar in agreement["histogram"]) == 320
    assert "1-3 are LS" in capsys.readouterr().err and not (tmp_path / "groups.csv").exists()


def test_dawid_skene_sides_with_the_reliable_voter(tmp_path):
    rng = random.Random(0)
    truth = {f"i{n}": rng.choice(["LS", "DS"]) for n in range(200)}
    answers = {item: f"{label} {label} {' '.join(rng.choices(['LS', 'DS'], k=3))}" for item, label in truth.items()}
    votes = write_votes(tmp_path / "votes.csv", answers)
    result = merged(votes, rule="dawid-skene")
    assert result.consensus["label"].tolist() == list(truth.values())
    outvoted = (merged(votes).consensus["label"] != list(truth.values())).sum()
    assert outvoted and f"overrules a majority, or every voter: {outvoted} of 200" in told(result)


def test_dawid_skene_invents_no_label_from_few_votes(tmp_path):
    patterns = ["LS LS LS", "LS LS DS", "DS DS DS", "LS DS U", "DS LS LS", "DS DS LS"]
    result = merged(
        write_votes(tmp_path / "votes.csv", dict(zip("abcdef", patterns, strict=True))),
        rule="dawid-skene",
        assume=["few-votes-will-do"],
    )
    assert result.quality.consensus["not_person"] == 0 and "from under 30 votes: v1, v2, v3" in told(result)


def test_a_repeated_vote_counts_once_across_files_and_the_last_wins(tmp_path):
    first = write_votes(tmp_path / "first.csv", {"a": "LS DS", "b": "DS"})
    (tmp_path / "second.csv").write_text("item,voter,label\na,V1,DS\nb,v1,DS\nb,v1,dark\n")
    result = merged(first, tmp_path / "second.csv", assume=["last-vote-counts"])
    assert outcomes(result.consensus) == ["DS unanimous", "unfinished"]
    assert "3 repeated votes count once." in told(result)
    apart = merge_votes(collect_votes([first, tmp_path / "second.csv"], separate_voters=True))
    assert outcomes(apart.consensus) == ["DS split", "DS unanimous"]


def test_an_unknown_answer_is_named_and_its_item_keeps_a_row(tmp_path):
    (tmp_path / "votes.csv").write_text("item,voter,label\na,x,not sure\na,y,U\na,z,purple\nb,x,66\nc,,LS\n")
    result = merged(tmp_path / "votes.csv", assume=["unread-votes-are-void"])
    assert outcomes(result.consensus)[:2] == ["unknown unanimous", "unfinished"]
    assert "'purple' for a in line 4, '66' for b in line 5" in told(result) and "(no voter): line 6" in told(result)


def test_monk_tones_are_never_taken_for_fitzpatrick_types(tmp_path, scenes):
    votes = write_votes(tmp_path / "votes.csv", {"a": "4 5 5", "b": "6 9 10"})
    with pytest.raises(InputError, match="--tone-scale monk"):
        merged(votes)
    assert merged(votes, tone_scale="monk").consensus["label"].tolist() == ["LS", "DS"]
    folder = prepare(scenes, scheme="monk")
    write_votes(votes, {ids(folder)[0]: "4 5.0 5"})
    assert outcomes(merged(votes, tasks=[folder]).consensus)[0] == "LS unanimous"
    with pytest.raises(InputError, match="labelled on the monk scale"):
        merged(votes, tasks=[folder], tone_scale="fitzpatrick")


def test_a_group_table_is_never_made_from_a_guessed_scale(tmp_path, scenes):
    folder = prepare(scenes)
    votes = write_votes(tmp_path / "votes.csv", {ids(folder)[0]: "4 5 5"})
    with pytest.raises(InputError, match="--tone-scale monk"):
        merged(votes, tasks=[folder])
    assert merged(votes, tasks=[folder], tone_scale="monk").groups["skin_tone"].tolist() == ["LS"]


def test_one_stray_seven_is_a_slip(tmp_path):
    votes = write_votes(tmp_path / "votes.csv", {f"i{n}": "4 5 7" if n == 0 else "4 5 5" for n in range(50)})
    result = merged(votes, tone_scale="fitzpatrick", assume=["unread-votes-are-void"])
    assert result.quality.consensus["DS"] == 50 and "'7' for i0" in told(result)


def test_votes_for_another_task_set_are_refused_or_named(task_folder, tmp_path):
    votes = write_votes(tmp_path / "votes.csv", {"stranger": "LS LS"})
    with pytest.raises(InputError, match="No vote is for an item of the task set"):
        merged(votes, tasks=[task_folder])
    result = merged(
        write_votes(votes, {"stranger": "LS LS", ids(task_folder)[0].upper(): "DS DS"}),
        tasks=[task_folder],
        assume=["some-go-unlabelled"],
    )
    assert result.groups["skin_tone"].tolist() == ["DS"] and "group table omits them: stranger" in told(result)


@pytest.mark.slow  # It compiles the audit's loops.
def test_the_group_table_joins_boxes_without_ids_and_slices_by_agreement(task_folder, scenes, tmp_path):
    patterns = ["LS LS LS", "DS DS DS", "LS LS DS", "DS U DS", "LS DS U", "U U U"]
    votes = write_votes(tmp_path / "votes.csv", dict(zip(ids(task_folder), patterns * 2, strict=True)))
    merge(votes, "--tasks", task_folder, out=tmp_path / "merged")
    boxes = [{"category": "person", "box2d": dict(x1=x, y1=y, x2=x + w - 1, y2=y + h - 1)} for x, y, w, h in BOXES]
    frames = [{"name": f"scene{n}.png", "labels": boxes} for n in range(6)]
    groups = [tmp_path / "merged" / "groups.csv"]
    for source in (scenes, frames):
        labels = load_labels(source, groups)
        assert set(labels.attribute_names) - set(load_labels(source).attribute_names) == {"skin_tone", "agreement"}
        assert labels.attribute("skin_tone").dropna().tolist() == ["LS", "DS", "LS", "DS", "unknown"] * 2
        assert not [note for note in labels.notes if note.level == "warning"]

    found = [{"image_id": n, "category_id": 1, "bbox": box, "score": 0.9} for n in (1, 4) for box in BOXES]
    results = pi_mmdet.audit(scenes, found, groups=groups, by=["agreement"], resamples=0).results
    cells = results[(results["metric"] == "AR") & (results["group"] == "DS")]
    expected = {"all": 0.5, "agreement=unanimous": 1, "agreement=split": 0}
    assert dict(zip(cells["slice"], cells["value"], strict=True)) == expected


def test_a_scheme_of_ones_own_names_the_attribute_and_stays_text(scenes, tmp_path):
    (tmp_path / "age.toml").write_text(AGE_SCHEME)
    folder = prepare(scenes, scheme=tmp_path / "age.toml")
    votes = write_votes(tmp_path / "votes.csv", dict(zip(ids(folder), ["1 1 child", "Adult =adult U"], strict=False)))
    votes.write_text(votes.read_text().replace("v1", "<script>alert(1)</script>"))
    merge(votes, "--tasks", folder, out=tmp_path / "out", draw=True)
    assert ",'=adult," in (tmp_path / "out" / "groups.csv").read_text()
    assert "<script>alert" not in (tmp_path / "out" / "quality.html").read_text()
    assert load_labels(scenes, [tmp_path / "out" / "groups.csv"]).attribute("age")[:2].tolist() == ["child", "=adult"]


def test_table_1_has_a_row_for_each_label_file(tmp_path):
    folders = []
    for name, images in (("train", 2), ("val", 1)):
        (tmp_path / name).mkdir()
        labels = write_scenes(tmp_path / name, images, prefix=name)
        folders.append(prepare(labels.rename(labels.with_name(f"{name}.json"))))
    answers = dict(zip(ids(folders[0]) + ids(folders[1]), ["LS LS", "LS LS", "DS DS", "LS DS", "DS DS"], strict=False))
    merge(
        write_votes(tmp_path / "v.csv", answers),
        "--tasks",
        folders[0],
        "--tasks",
        folders[1],
        out=tmp_path / "out",
        draw=True,
    )
    table = pd.read_csv(tmp_path / "out" / "table1.csv")[["Subset", "LS", "DS", "discarded", "unfinished"]]
    assert table.to_numpy().tolist() == [["train", 2, 1, 1, 0], ["val", 0, 1, 0, 1], ["all", 2, 2, 1, 1]]


def test_follow_up_votes_settle_labels_and_do_not_raise_kappa(tmp_path):
    store = VoteStore(tmp_path / "votes.sqlite", load_scheme("ls_ds"), Rules(split_votes=5))
    answers = {"a": "LS LS LS", "b": "DS DS DS", "c": "LS LS DS DS DS"}
    store.offer(list(answers))
    for item, text in answers.items():
        for voter, answer in enumerate(text.split()):
            store.vote(f"v{voter}", item, answer)
    store.close()
    result = merged(tmp_path)
    assert outcomes(result.consensus)[2] == "DS split"
    assert result.quality.fleiss_kappa == pytest.approx(inter_rater.fleiss_kappa([[3, 0], [0, 3], [2, 1]]))


def test_a_planted_lean_is_found(tmp_path):
    answers = {f"i{n}": ["LS LS LS", "DS DS DS", "LS LS DS", "U LS LS"][n % 4] for n in range(80)}
    first, _, third = merged(write_votes(tmp_path / "votes.csv", answers)).quality.labellers
    assert third.lean == pytest.approx(0.25) and third.lean_interval[0] > 0
    assert first.lean == pytest.approx(-1 / 6) and first.unknown_lean == pytest.approx(0.25)


def test_who_is_left_out_differs_only_where_that_was_planted(tmp_path):
    rng, rows = random.Random(0), []
    for n in range(600):
        night, side = n % 2, rng.randint(100, 300)
        answers = ["LS", "DS", "U"] if n < 8 else ["U"] * 3 if rng.random() < 0.05 + 0.3 * night else ["LS"] * 3
        box = f"{n}.jpg,0,0,{side},{side},{'night' if night else 'daytime'}"
        rows += [f"i{n},v{voter},{answer},{box}\n" for voter, answer in enumerate(answers)]
    (tmp_path / "votes.csv").write_text("item,voter,label,image,x1,y1,x2,y2,time_of_day\n" + "".join(rows))
    discarded, unknown = left_out_sentences(merged(tmp_path / "votes.csv").quality)
    assert discarded == "Discarded people (8): too few to compare in size, time of day; no record of occlusion."
    assert "they differ from the people in a group in time of day; no evidence of a difference in size" in unknown


def test_the_papers_two_shares_compare_as_in_statsmodels(tmp_path, capsys):
    for name, light, dark in (("train", 2724, 789), ("val", 387, 100)):
        tones = ["light"] * light + ["DS"] * dark + ["unknown"] * 50
        (tmp_path / name).write_text("image,skin_tone\n" + "".join(f"{name}{n},{t}\n" for n, t in enumerate(tones)))
    difference = compare_label_sets(tmp_path / "train", tmp_path / "val").shares.difference
    assert difference[1:] == pytest.approx(proportion.confint_proportions_2indep(789, 3513, 100, 487, "newcomb"))
    assert main(["votes", "compare", str(tmp_path / "train"), str(tmp_path / "val")]) == 0
    assert "No evidence that the DS shares differ; a difference of up to 5.6 points" in capsys.readouterr().out


def test_two_labellings_of_the_same_people_compare_as_pairs(tmp_path):
    for name, dark in (("a", 60), ("b", 75)):
        answers = {f"i{n}": "DS DS" if n < dark else "LS LS" for n in range(300)}
        merge(write_votes(tmp_path / f"{name}.csv", answers), out=tmp_path / name)
    assert proportion.confint_proportions_2indep(60, 300, 75, 300, "newcomb")[1] > 0
    assert compare_label_sets(tmp_path / "a", tmp_path / "b").verdict.startswith("The DS shares differ.")


def test_a_share_counts_each_person_once_and_never_votes(tmp_path):
    path, rows = tmp_path / "groups.csv", "image,label_id,skin_tone\na,1,DS\na,2,LS\nb,1,LS\n"
    path.write_text(rows + "a.jpg,1,dark\n")
    comparison = compare_label_sets(path, path)
    assert comparison.shares.first.value == 1 / 3 and "count once: lines 5" in comparison.notes[0].text
    for content, message in ((rows + "a,1,LS\n", "line 5: an earlier"), ("task,worker,label\na,x,DS\n", "holds votes")):
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            compare_label_sets(path, path)


def test_bad_input_leaves_earlier_results_and_the_votes_whole(tmp_path, capsys):
    votes = write_votes(tmp_path / "consensus.csv", {"a": "LS LS"})
    before = votes.read_text()
    assert main(["votes", "merge", str(votes), "--out", str(tmp_path)]) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert votes.read_text() == before and list(tmp_path.iterdir()) == [votes]


def test_version_1_files_still_read(tmp_path):
    assert len(read_tasks(SAMPLES).items) == 4
    stored = read_quality(SAMPLES / "agreement.json")
    assert (stored.consensus, stored.discarded) == ({"LS": 1, "DS": 1, "unknown": 1, "not_person": 0}, 1)
    _, agreement = merge(SAMPLES, out=tmp_path, draw=True)
    assert agreement["fleiss_kappa"] == pytest.approx(stored.fleiss_kappa)
    assert agreement.keys() >= json.loads((SAMPLES / "agreement.json").read_text()).keys()
    assert read_quality(tmp_path / "agreement.json").histogram == stored.histogram


def test_label_files_of_one_name_keep_their_own_rows_of_table_1(tmp_path):
    folders, answers = [], {}
    for split, images, answer in [("train", 2, "LS LS"), ("test", 1, "DS DS")]:
        (tmp_path / split).mkdir()
        folders.append(prepare(write_scenes(tmp_path / split, images, prefix=split)))
        answers |= dict.fromkeys(ids(folders[-1]), answer)
    votes = write_votes(tmp_path / "votes.csv", answers)
    _, agreement = merge(votes, "--tasks", folders[0], "--tasks", folders[1], out=tmp_path / "merged")
    counts = {name: (row["LS"], row["DS"]) for name, row in agreement["subsets"].items()}
    assert counts == {"val (train/tasks)": (4, 0), "val (test/tasks)": (0, 2)}
