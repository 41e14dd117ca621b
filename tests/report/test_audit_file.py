import dataclasses
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_mmdet import AuditResult, InputError
from pi_mmdet.audit.file import audit_text
from pi_mmdet.core.listed import LISTED_COLUMNS
from pi_mmdet.core.names import Trait
from pi_mmdet.report.views.page import page_html

SAMPLES = Path(__file__).parents[1] / "samples"


def assert_same(read, written):
    for field in dataclasses.fields(AuditResult):
        ours, theirs = getattr(read, field.name), getattr(written, field.name)
        if field.name in LISTED_COLUMNS:
            continue  # They have files of their own.
        if isinstance(theirs, pd.DataFrame):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True, check_dtype=not theirs.empty)
        elif field.name not in ("draws", "tallies"):
            assert ours == theirs


def test_a_result_reads_back_exactly(full, full_folder):
    read = AuditResult.load(full_folder / "audit.json")
    assert_same(read, full)
    assert read.examples and read.changes and read.gates and read.adjustments and not read.draws


def test_the_file_is_strict_json(full_folder):
    document = json.loads((full_folder / "audit.json").read_text(), parse_constant=pytest.fail)
    assert (document["format"], document["version"], document["definition"]) == ("pi_mmdet.audit", 3, 2)
    assert "draws" not in document and any(row["p"] is None for row in document["results"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(text=st.text(), figure=st.floats(-1e100, 1e100) | st.just(float("nan")))
def test_any_text_and_figure_read_back(plain, tmp_path_factory, text, figure):
    changed = dataclasses.replace(plain, headline=text, results=plain.results.assign(low=figure, reason=text))
    path = tmp_path_factory.mktemp("any") / "audit.json"
    path.write_text(audit_text(changed))
    assert_same(AuditResult.load(path), changed)


@pytest.mark.parametrize("version", [1, 2])
def test_each_sample_keeps_its_numbers_and_definition_when_saved_again(version, tmp_path):
    sample = SAMPLES / f"audit_v{version}.json"
    result, stored = AuditResult.load(sample), json.loads(sample.read_text())
    assert stored["version"] == result.definition == version
    assert result.groups[:2] == ("LS", "DS") and result.examples[0].scene.people
    for table in ("results", "confounders", "pairs"):
        read = getattr(result, table).astype(object).where(lambda frame: frame.notna(), None).to_dict("records")
        rows = [
            row | {"metric": "undetected"} if row.get("metric") == "missed" else row for row in stored.get(table, [])
        ]
        assert all(row.items() <= ours.items() for row, ours in zip(rows, read, strict=True))
    assert len(result.findings) == len(stored.get("findings", []))
    assert bool(result.findings) == (not result.pairs.empty) == (version == 2)
    assert {gate.outcome for gate in result.gates} == {"inconclusive" if version == 1 else "failed"}
    assert "LS - DS" in page_html(result, None)
    (tmp_path / "audit.json").write_text(audit_text(result))
    assert_same(AuditResult.load(tmp_path / "audit.json"), result)


def test_the_version_3_sample_opens_whole():
    stored, result = json.loads((SAMPLES / "audit_v3.json").read_text()), AuditResult.load(SAMPLES / "audit_v3.json")
    again = json.loads(audit_text(result))
    assert stored["version"] == 3 and not result.caveats
    for name in ("results", "comparisons", "verdicts", "findings", "gates", "names", "resampled", "headline"):
        assert again[name] == stored[name] and stored[name], name
    assert result.names.slices["age+t=65+"].traits == (Trait("age+t", "65+"),)
    assert "low (" in page_html(result, None)


def test_a_version_2_folder_opens_with_its_people_and_its_bins():
    folder = SAMPLES / "audit_v2_folder"
    result, stored = AuditResult.load(folder / "audit.json"), pd.read_csv(folder / "people.csv")
    people, rates = result.people, result.results.query("metric == 'miss_rate' and slice == 'all'").set_index("group")
    assert list(people["cause"].fillna(people["outcome"])) == list(stored["outcome"].replace("missed", "undetected"))
    assert (people["outcome"] == "missed").mean() == pytest.approx(rates["value"]["all"])
    assert set(people["cause"].dropna()) == {"undetected", "low_score"}
    assert list(people["attribute_cause"]) == list(stored["cause"]) and "attribute_cause" in result.false_positives
    assert [result.names.group(group, short=True) for group in result.names.in_order] == ["low", "high"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(version=4), "version 4.*Upgrade"),
        (lambda d: d.pop("definition"), "damaged.*definition"),
        (lambda d: d.update(definition=9), "damaged.*no definition 9"),
        (lambda d: d.update(version=1, confounders=[3]), r"damaged.*confounders\[0\]"),
        (lambda d: d.update(version="1"), "damaged: its version"),
        (lambda d: d.pop("format"), "is not an audit"),
        (lambda d: d.pop("verdicts"), "damaged.*verdicts"),
        (lambda d: d["results"][3].update(value="high"), r"damaged.*results\[3\]\.value"),
        (lambda d: d["results"][3].update(people=10**30), r"damaged.*results\[3\]\.people"),
        (lambda d: d["verdicts"][0].update(status="fine"), r"damaged.*verdicts\[0\]\.status"),
        (lambda d: d.update(runs=["another"]), "damaged.*the run 'model'"),
        (lambda d: d["verdicts"][0].update(gap="ls - ds"), "damaged.*a verdict on 'ls - ds'"),
        (lambda d: d.update(results=[]), "damaged.*no results"),
    ],
)
def test_a_damaged_or_newer_file_is_named(plain, tmp_path, damage, message):
    document = json.loads(audit_text(plain))
    damage(document)
    (tmp_path / "audit.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"audit.json.*{message}"):
        AuditResult.load(tmp_path / "audit.json")


def test_a_file_cut_short_is_named(plain, tmp_path):
    (tmp_path / "audit.json").write_text(audit_text(plain)[:5000])
    with pytest.raises(InputError, match="audit.json"):
        AuditResult.load(tmp_path / "audit.json")
