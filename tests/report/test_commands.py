"""Every command that a page or a summary prints runs, from the folder in which the audit ran."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pi_mmdet import AuditResult
from pi_mmdet.cli import main
from pi_mmdet.report import terminal_text
from tests.report.audits import HEIGHT, WIDTH, scenes, write_images

LABELS, MODEL, OUT = "my labels.json", "with_synthetic.json", "my audit"
ODD_NAMES = ["--attribute", "age+t", "--by", "kind+a=b"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_inputs(sizes=(240, 180), *, image_sizes=True):
    """The group `65+` has every kind of error, mostly at the high sites and where `kind` is `=x+y`."""
    labels, random = scenes(dict(zip(("-young", "65+"), sizes, strict=True)), "age+t"), np.random.default_rng(0)
    exact, found = [], []
    for person in labels["annotations"]:
        own, is_old = person["attributes"], person["attributes"]["age+t"] == "65+"
        own["site"] = int(random.integers(8, 16) if is_old and random.random() < 0.8 else random.integers(1, 16))
        own |= {"kind": "=x+y" if random.random() < 0.4 else "it's low", "a=b": "1"}
        exact.append({key: person[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9})
        struck = random.random() < 0.02 + 0.5 * (own["site"] > 10) or (is_old and own["kind"] == "=x+y")
        loose = exact[-1] | {"bbox": [*person["bbox"][:3], 0.65 * person["bbox"][3]]}
        found.append([None, None, exact[-1] | {"score": 0.3}, loose][person["id"] % 4] if struck else exact[-1])
    write_images(labels, Path("images"))
    if not image_sizes:
        labels["images"] = [{key: image[key] for key in ("id", "file_name")} for image in labels["images"]]
    for name, content in ((LABELS, labels), (MODEL, list(filter(None, found))), ("new.json", exact)):
        Path(name).write_text(json.dumps(content))
    Path("old.json").write_text(json.dumps(exact))


def audited(*options, runs=(MODEL,)):
    assert main(["audit", LABELS, *runs, "--resamples", "100", *options, "--out", OUT]) == 0
    return AuditResult.load(f"{OUT}/audit.json")


def printed_commands():
    blocks = re.findall(r"<pre><code>(.*?)</code></pre>", Path(OUT, "report.html").read_text(), re.DOTALL)
    return [html.unescape(re.sub("</?span>", "", block)) for block in blocks]


def run(command, options=()):
    filled = {"AUDIT": [OUT], "RETRAINED": ["new.json"], "WIDTH,HEIGHT": [f"{WIDTH},{HEIGHT}"]}
    filled |= {"LABELS": [LABELS], "DETECTIONS": [MODEL], "OPTIONS": [*options, "--resamples", "20"]}
    filled["GROUPS"] = [*options[:2], "--resamples", "20"]
    program, *words = shlex.split(command)
    assert program == "pi-mmdet"
    return main([each for word in words for each in filled.get(word, [word])])


@pytest.mark.parametrize(
    ("inputs", "runs", "options", "expected"),
    [
        ({"image_sizes": False}, [MODEL], ODD_NAMES, {"failures", "audit"}),
        ({"image_sizes": False}, [MODEL], ["--attribute", "age+t", "--images", "images"], {"failures", "audit"}),
        ({}, ["old.json", MODEL], ["--attribute", "age+t", "--score", "0.6,0.5", "--no-gallery"], {"audit"}),
        ({}, [MODEL], ["--attribute", "site/2", "--by", "box_size+age+t", "--resamples", "10"], {"failures", "audit"}),
        ({"sizes": (90, 9)}, [MODEL], ["--attribute", "age+t"], {"plan", "failures"}),
    ],
    ids=["odd names", "images", "two thresholds", "bins", "too few"],
)
def test_every_command_on_the_page_runs(inputs, runs, options, expected):
    write_inputs(**inputs)
    audited(*options, runs=runs)
    commands = printed_commands()
    assert {command.split()[1] for command in commands} >= expected
    assert [command for command in commands if run(command) != 0] == []
    if "--no-gallery" in options:
        assert not list(Path().rglob("people.csv"))


def test_every_command_in_the_summary_runs():
    write_inputs()
    audited(*ODD_NAMES)
    commands = re.findall(r"^pi-mmdet .*", Path(OUT, "summary.md").read_text(), re.MULTILINE)
    assert len(commands) == len(printed_commands()) > 3 and any("site/3" in command for command in commands)
    assert [command for command in commands if run(command, ODD_NAMES) != 0] == []


def test_odd_names_give_the_right_sentences_and_export_the_right_people():
    write_inputs()
    result = audited(*ODD_NAMES, "--synthetic")
    assert result.runs == ("with_synthetic",) and terminal_text(result).startswith("Synthetic data")
    assert result.headline.startswith("There is a gap: age+t = 65+ is served worse than -young. -young - 65+ is +")
    assert "Where kind = =x+y and a=b = 1, age+t = 65+ is missed more often than -young:" in result.headline
    assert "age+t" not in set(result.confounders["attribute"])
    (command,) = [command for command in printed_commands() if "--where" in command]
    assert run(command) == 0
    people = pd.read_csv(Path(OUT, "people.csv"))
    assert "--outcome missed " in command
    wanted = people.query("group == '65+' and outcome == 'missed'")
    wanted = wanted[wanted["attribute_kind"] == "'=x+y"]
    exported = {box["id"] for box in json.loads(Path("failures_slice.json").read_text())["annotations"]}
    assert exported == set(wanted["label_id"]) and len(exported) > 30


def test_two_runs_whose_names_occur_in_sentences_are_each_named():
    write_inputs()
    Path("gap.json").write_bytes(Path(MODEL).read_bytes())
    result = audited("--attribute", "age+t", "--target-miss-rate", "60", "--synthetic", runs=[MODEL, "gap.json"])
    lines = terminal_text(result).splitlines()
    assert lines[0].startswith("Synthetic data")
    for run_name in result.runs:
        assert sum(line.startswith(f"{run_name}: There is a gap: ") for line in lines) == 1
