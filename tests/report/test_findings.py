"""Findings, gates and the earlier definition reach every output."""

import csv
import dataclasses
from pathlib import Path

import pytest

from pi_mmdet import AuditResult, InputError
from pi_mmdet.cli import main
from pi_mmdet.core.result import Finding, Gate
from pi_mmdet.report import notebook_html, terminal_text
from pi_mmdet.report.views.page import page_html
from pi_mmdet.report.words.headline import title
from tests.report.audits import audit_of

SAMPLES = Path(__file__).parents[1] / "samples"
MISSES = Finding("model", "all", "LS - DS", "miss_rate", -0.123456789, -0.2, -0.05, 0.004, "DS is missed more.")
PHANTOMS = Finding("model", "all", "LS - DS", "background_fppi", -0.75, -0.9, -0.6, 1e-9, "DS has more phantoms.")


def with_findings(result, *findings):
    return dataclasses.replace(result, findings=findings)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_terminal_and_the_notebook_show_each_finding_in_its_unit(plain):
    result = with_findings(plain, MISSES, PHANTOMS)
    lines = [" ".join(line.split()) for line in terminal_text(result, verbose=True).splitlines()]
    assert "LS - DS Miss rate -12.3 -20.0 to -5.0 0.004 DS" in lines
    assert "LS - DS Background FPPI -0.750 -0.900 to -0.600 <0.001 DS" in lines
    assert "  inconclusive\n" in terminal_text(plain) and not any(line.endswith(" inconclusive") for line in lines)
    assert "−12.3" in notebook_html(result) and "−0.750" in notebook_html(result)


@pytest.mark.parametrize(
    ("finding", "expected"),
    [
        (MISSES, "There is a gap in the miss rate."),
        (PHANTOMS, "There is a gap in background false positives."),
        (dataclasses.replace(MISSES, slice="occluded=true"), "There is a gap within a slice."),
        (dataclasses.replace(MISSES, gap="DS - other"), "There is a gap between groups other than LS."),
    ],
)
def test_a_page_with_a_finding_is_never_titled_no_evidence(plain, finding, expected):
    assert title(plain).startswith("No evidence")
    assert title(with_findings(plain, finding)) == expected
    two_runs = dataclasses.replace(with_findings(plain, finding), runs=("model", "other"))
    assert title(two_runs) == "There is a gap in 1 of 2 models."


def test_findings_csv_is_at_full_precision_and_goes_with_its_audit(plain, tmp_path):
    with_findings(plain, MISSES).save(tmp_path)
    assert rows(tmp_path / "findings.csv") == [{key: str(value) for key, value in vars(MISSES).items()}]
    assert main(["report", str(tmp_path), "--export", "md,tex"]) == 0
    assert "| LS - DS | Miss rate | −12.3 (−20.0 to −5.0) | 0.004 |" in (tmp_path / "export/findings.md").read_text()
    assert "Miss rate & $-$12.3" in (tmp_path / "export/findings.tex").read_text()
    plain.save(tmp_path)
    assert not list(tmp_path.rglob("findings.*"))


def test_a_users_own_findings_csv_is_never_replaced(plain, tmp_path):
    (tmp_path / "findings.csv").write_text("my,own\n")
    plain.save(tmp_path)
    with pytest.raises(InputError, match="findings.csv was not written by `pi-mmdet audit`"):
        with_findings(plain, MISSES).save(tmp_path)
    assert (tmp_path / "findings.csv").read_text() == "my,own\n"


def test_many_findings_keep_the_most_significant_and_say_where_the_rest_are(plain):
    many = [dataclasses.replace(MISSES, gap=f"LS - g{n}", p=0.009 - n / 1e5) for n in range(100)]
    text = notebook_html(with_findings(plain, *many))
    assert "LS - g99<" in text and "LS - g0<" not in text
    assert terminal_text(with_findings(plain, *many), verbose=True).count("LS - g") == 100
    assert "12 most significant of 100 findings. All are in findings.csv." in text


def test_every_gate_shows(plain):
    options = ("max_gap", "max_miss_rate", "max_drop")
    result = dataclasses.replace(plain, gates=tuple(Gate("model", "failed", f"On {o}.", o) for o in options))
    for shown in (terminal_text(result), notebook_html(result), page_html(result, None)):
        assert all(f"On {option}." in shown for option in options)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "earlier"), [(1, True), (2, False)])
def test_every_output_names_the_earlier_definition_and_only_then(version, earlier, tmp_path, capsys):
    sample = SAMPLES / f"audit_v{version}.json"
    assert main(["report", str(sample), "--out", str(tmp_path), "--no-gallery", "--export", "md,csv,tex,svg"]) == 0
    shown = [capsys.readouterr().out, notebook_html(AuditResult.load(sample))]
    assert main(["plan", str(sample)]) == 0
    shown += [capsys.readouterr().out, *(path.read_text() for path in tmp_path.rglob("*.*") if path.suffix != ".json")]
    assert len(shown) > 30 and all(("earlier definition" in " ".join(text.split())) == earlier for text in shown)
    page = (tmp_path / "report.html").read_text()
    assert ("Hoiem" in page) == earlier and page.count("An earlier method.") == 1


@pytest.mark.slow
def test_sixty_groups_and_six_adjusted_attributes_make_a_small_page():
    sizes = {f"group {number}": 36 for number in range(60)}
    names = [f"condition_{number}" for number in range(6)]
    result = audit_of(sizes, attribute="kind", extra=names, adjust=names, by=names[:1], resamples=20)
    page = page_html(result, None)
    assert len(page.encode()) < 5e6
    assert "Only the first 300 of 360 rows are shown. All are in results.csv." in page
