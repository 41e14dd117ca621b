import csv
import json
import re
from xml.etree import ElementTree

import pytest

from pi_mmdet.cli import main
from tests.annotate.scenes import AGE_SCHEME, ids, merge, prepare


def export(folder, *options):
    out = folder.parent / "export"
    assert main(["annotate", "export", str(folder), "--out", str(out), *options]) == 0
    return out


def label_studio_export(out, answer):
    """What Label Studio gives back when three users all choose `answer` for every task."""
    control = ElementTree.parse(out / "interface.xml").find(".//Choices")
    assert answer in [choice.get("alias") for choice in control]
    names = {"from_name": control.get("name"), "to_name": control.get("toName")}
    result = [{**names, "type": "choices", "value": {"choices": [answer]}}]
    annotations = [{"completed_by": user, "was_cancelled": False, "result": result} for user in (1, 2, 3)]
    tasks = [task | {"annotations": annotations} for task in json.loads((out / "import.json").read_text())]
    (out / "votes.json").write_text(json.dumps(tasks))
    return out / "votes.json"


def test_label_studio_gets_every_picture_and_no_votes(task_folder):
    assert main(["annotate", "invite", str(task_folder), "a"]) == 0
    out = export(task_folder)
    assert {path.name for path in out.glob("[!.]*")} == {"import.json", "interface.xml", "project.json", "pictures"}
    fields = [image.get("value")[1:] for image in ElementTree.parse(out / "interface.xml").iter("Image")]
    addresses = [task["data"][field] for task in json.loads((out / "import.json").read_text()) for field in fields]
    assert len(set(addresses)) == 24
    assert all((out / address.removeprefix("/data/local-files/?d=")).is_file() for address in addresses)


def test_an_export_alone_knows_its_boxes_and_its_scale(scenes, tmp_path):
    folder = prepare(scenes, scheme="monk")
    votes = label_studio_export(export(folder), "5")
    alone, _ = merge(votes, out=tmp_path / "alone")
    with_tasks, _ = merge(votes, "--tasks", folder, out=tmp_path / "with_tasks")
    assert set(alone["label"]) == {"LS"} and alone.sort_index().equals(with_tasks.sort_index())
    assert len((tmp_path / "alone" / "groups.csv").read_text().splitlines()) == 13


def test_ones_own_scheme_stays_text_and_is_asked_for_on_the_way_back(scenes, tmp_path, capsys):
    (tmp_path / "age.toml").write_text(AGE_SCHEME)
    folder = prepare(scenes, scheme=tmp_path / "age.toml")
    out = export(folder)
    assert re.findall(r"\$\w*", (out / "interface.xml").read_text()) == ["$crop", "$context"]
    assert "<script" not in json.loads((out / "project.json").read_text())["expert_instruction"]
    votes = label_studio_export(out, "1")
    assert main(["votes", "merge", str(votes), "--out", str(tmp_path / "merged")]) == 2
    assert "the scheme age.toml. Give its --tasks" in capsys.readouterr().err
    assert merge(votes, "--tasks", folder, out=tmp_path / "merged")[1]["consensus"]["child"] == 12


def test_a_filled_in_mturk_template_shows_its_person_and_its_answer_reads_back(open_page, scenes, tmp_path):
    (tmp_path / "age.toml").write_text(AGE_SCHEME)
    folder = prepare(scenes, scheme=tmp_path / "age.toml")
    out = export(folder, "--to", "mturk")
    rows = list(csv.DictReader((out / "batch.csv").read_text().splitlines()))
    assert sorted(row["item"] for row in rows) == sorted(ids(folder))
    layout = re.sub(r"\$\{(\w+)\}", lambda field: rows[0][field[1]], (out / "template.html").read_text())
    (out / "task.html").write_text(f"<form>{layout}</form>")
    page = open_page(out / "task.html").page
    assert page.locator("h2").inner_text().endswith("onerror=alert(1)> ${crop} $item")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    page.get_by_label("Under").check()
    form = page.evaluate("Object.fromEntries(new FormData(document.forms[0]))")

    result = {f"Input.{k}": v for k, v in rows[0].items()} | {f"Answer.{k}": v for k, v in form.items()}
    with (tmp_path / "results.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["WorkerId", *result], ["w1", *result.values()], ["w2", *result.values()]])
    consensus, _ = merge(
        tmp_path / "results.csv", "--scheme", tmp_path / "age.toml", "--votes", 1, out=tmp_path / "merged"
    )
    assert consensus.loc[rows[0]["item"], ["label", "image"]].tolist() == ["child", rows[0]["image"]]


@pytest.mark.parametrize("address", ["https://files.example/set", "https://files.example/set/"])
def test_pictures_can_be_hosted_elsewhere(task_folder, address):
    tasks = json.loads((export(task_folder, "--image-url", address) / "import.json").read_text())
    assert tasks[0]["data"]["crop"] == f"https://files.example/set/pictures/{tasks[0]['data']['item']}-crop.jpg"
