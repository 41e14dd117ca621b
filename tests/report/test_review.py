"""What a reviewer gets: the date, `--about` and summary.md."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from pi_mmdet import AuditResult, InputError
from pi_mmdet.cli import main
from pi_mmdet.core.notes import Note
from pi_mmdet.formats.about import read_about
from pi_mmdet.report.views.markdown import summary_markdown
from tests.report.audits import HOSTILE, audit_of, cameras_audit, detect, scenes

FACTS = {"model": "Straßen-net", "version": "1.10"}
YAML = "model: Straßen-net\nversion: 1.10\n"


def rendered(markdown):
    """The text that a reader sees, and the kinds of inline element."""
    parts = [part for token in MarkdownIt().enable("table").parse(markdown) for part in token.children or ()]
    return "".join(part.content for part in parts), {part.type for part in parts}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("about.yaml", YAML.encode()),
        ("notepad.YML", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.yaml", YAML.encode("utf-16")),
        ("about.json", '{"model": "Straßen-net", "version": 1.10, "data": null}'.encode()),
        ("about.toml", 'model = "Straßen-net"\nversion = 1.10'.encode()),
    ],
)
def test_a_description_reads_as_it_was_typed(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_about(tmp_path / name)[0] == FACTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "does not hold names and values"),
        ("model:\n", "is empty"),
        ("use: towns: by day", "Put quotes"),
        ("model: a\nmodel: b", "'model' is given twice"),
        ("model: &loop [*loop]", "cannot be read as YAML"),
        ("model: " + "x" * 20_001, "Shorten it"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_description_is_named(tmp_path, content, message):
    (tmp_path / "about.yaml").write_text(content)
    with pytest.raises(InputError, match=f"about.yaml.*{message}"):
        read_about(tmp_path / "about.yaml")


def test_the_date_and_the_description_reach_every_file_and_no_folder_reaches_the_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels = scenes({"LS": 90, "DS": 60})
    Path("labels.json").write_text(json.dumps(labels))
    Path("model.json").write_text(json.dumps(detect(labels, "DS")))
    Path("about.yaml").write_text(YAML, encoding="utf-8")
    days = {datetime.now(UTC).date().isoformat()}
    inputs = [str(tmp_path / "labels.json"), str(tmp_path / "model.json")]
    options = ["--by", "occluded", "--resamples", "200", "--about", "about.yaml", "--verbose"]
    assert main(["audit", *inputs, *options, "--out", "out"]) == 0
    assert "[occluded = true]" in capsys.readouterr().out
    result = AuditResult.load("out/audit.json")
    assert result.about == FACTS and result.date in days | {datetime.now(UTC).date().isoformat()}
    page, summary = (Path("out", name).read_text(encoding="utf-8") for name in ("report.html", "summary.md"))
    assert all(fact in text for fact in (*FACTS.values(), result.date) for text in (page, summary))
    assert ">Straßen-net 1.10<" in page
    warned = summary_markdown(replace(result, notes=(Note(f"{inputs[0]}: odd.", "warning"),)))
    assert "- labels.json: odd." in warned and tmp_path.name not in summary + warned

    Path("about.yaml").write_text("model: another")
    assert main(["report", "out", "--about", "about.yaml", "--out", "review"]) == 0
    assert "[occluded = true]" not in capsys.readouterr().out
    assert "**Model:** another" in Path("review/summary.md").read_text(encoding="utf-8")


def test_the_summary_and_the_verdicts_table_hold_a_failed_gate(tmp_path):
    result = cameras_audit()
    result.save(tmp_path)
    assert main(["report", str(tmp_path), "--export", "md"]) == 0
    summary, verdict = ((tmp_path / name).read_text(encoding="utf-8") for name in ("summary.md", "export/verdict.md"))
    assert not result.passed and "Gate failed: --max-gap 5" in summary.partition("\n## ")[0]
    assert all(gate.sentence in rendered(text)[0] for gate in result.gates for text in (summary, verdict))
    assert (
        result.headline.replace(". ", ".") in rendered(summary)[0].replace(". ", ".")
        and "not a safety certificate" in summary
    )
    findings = summary.partition("## Findings")[2].partition("\n## ")[0]
    assert findings.count("\n| ") == 2 + len(result.findings) > 2


def test_names_stay_text_in_the_summary():
    about = {"model": "<b>x</b> ![y](z.png)", "- use": "# one\n1. two"}
    result = audit_of(dict.fromkeys(HOSTILE[:4], 30), attribute="kind", runs=("<script>",), about=about)
    text, kinds = rendered(summary_markdown(result))
    assert all(name in text for name in (*HOSTILE[:4], "<script>", about["model"], "# one 1. two"))
    assert kinds <= {"text", "strong_open", "strong_close", "softbreak"}


def test_a_users_own_summary_is_never_replaced(plain, tmp_path):
    (tmp_path / "summary.md").write_text("mine")
    with pytest.raises(InputError, match="summary.md"):
        plain.save(tmp_path)
    assert (tmp_path / "summary.md").read_text() == "mine"
