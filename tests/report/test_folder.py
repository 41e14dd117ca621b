"""What an audit and `pi-mmdet report` leave in a folder."""

import csv
import dataclasses
import errno
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from pi_mmdet import InputError
from pi_mmdet.audit.file import audit_text
from pi_mmdet.cli import main
from tests.report.audits import HOSTILE

FIGURES = ("value", "low", "high", "p")
ALWAYS = {"audit.json", "results.csv", "report.html", "summary.md", "people.csv", "false_positives.csv"}
SAMPLES = Path(__file__).parents[1] / "samples"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


def report(*arguments):
    return main(["report", *map(str, arguments)])


@pytest.fixture
def folder(full_folder, tmp_path):
    return shutil.copytree(full_folder, tmp_path / "audit")


def test_results_csv_is_the_results_at_full_precision(full, full_folder):
    read = pd.read_csv(full_folder / "results.csv", dtype=dict.fromkeys(FIGURES, object))
    read = read.assign(**{column: read[column].map(float) for column in FIGURES})
    assert list(read)[:10] == ["run", "slice", "group", "metric", "value", "low", "high", "p", "people", "images"]
    pd.testing.assert_frame_equal(read.iloc[:, :10], full.results.iloc[:, :10], check_exact=True)
    assert set(contents(full_folder)) == ALWAYS | {"comparisons.csv", "findings.csv", "changed.csv", "unlabelled.csv"}


def test_no_name_is_a_formula_in_results_csv(hostile, tmp_path):
    with (hostile.save(tmp_path).parent / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        groups = {row["group"] for row in csv.DictReader(file)}
    assert any(HOSTILE[1] in group for group in groups) and not any(group.startswith("=") for group in groups)


def test_a_full_disk_leaves_the_earlier_audit_whole(plain, folder, monkeypatch):
    before, write_bytes = contents(folder), Path.write_bytes

    def fills_up(path, content):
        if path.suffix == ".html":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fills_up)
    with pytest.raises(InputError, match="No space left"):
        plain.save(folder)
    assert contents(folder) == before


def test_a_new_audit_removes_what_we_wrote_for_the_old_one_and_nothing_else(plain, folder):
    assert report(folder, "--no-gallery", "--export", "tex") == 0
    (folder / "export" / "paper.tex").write_text("edited by hand")
    (folder / "export" / "notes.txt").write_text("mine")
    plain.save(folder)
    assert set(contents(folder)) == ALWAYS | {"unlabelled.csv"}
    assert set(contents(folder / "export")) == {"paper.tex", "notes.txt"}
    (folder / "comparisons.csv").write_text("my,own\n")
    plain.save(folder)
    assert (folder / "comparisons.csv").read_text() == "my,own\n"


def test_exports_that_no_record_lists_are_never_removed(plain, tmp_path):
    (tmp_path / "export").mkdir()
    shutil.copy(SAMPLES / "export_contents_v1.json", tmp_path / "export" / "contents.json")
    (tmp_path / "export" / "paper.md").write_bytes(b"table\n")
    plain.save(tmp_path)
    assert set(contents(tmp_path / "export")) == {"contents.json", "paper.md"}


def test_report_draws_the_same_page_again(folder, capsys):
    before = contents(folder)
    (folder / "report.html").unlink()
    assert report(folder / "audit.json") == 0
    assert contents(folder) == before and f"Report: {folder / 'report.html'}" in capsys.readouterr().out


def test_no_gallery_leaves_out_every_picture_of_a_person(full_folder, tmp_path):
    assert report(full_folder, "--no-gallery", "--out", tmp_path) == 0
    assert "image/jpeg" in (full_folder / "report.html").read_text()
    assert set(contents(tmp_path)) == {"report.html", "summary.md"}
    assert "image/jpeg" not in (tmp_path / "report.html").read_text()


def test_moved_images_are_asked_for(full, folder, capsys):
    moved = dataclasses.replace(full, settings=dataclasses.replace(full.settings, images=str(folder / "gone")))
    (folder / "audit.json").write_text(audit_text(moved))
    before = contents(folder)
    assert report(folder) == 2 and "--images" in capsys.readouterr().err and contents(folder) == before
    assert report(folder, "--images", full.settings.images) == 0
    assert (folder / "report.html").read_text().count("image/jpeg") == 24 + sum(
        len(one.examples) for one in full.strips
    )


def test_a_page_is_not_put_beside_another_audit(plain, folder, tmp_path, capsys):
    (tmp_path / "other.json").write_text(audit_text(plain))
    before = contents(folder)
    assert report(tmp_path / "other.json", "--out", folder) == 2
    assert "another audit" in capsys.readouterr().err and contents(folder) == before


def test_exports_in_every_format(tmp_path):
    assert report(SAMPLES / "audit_v1.json", "--out", tmp_path, "--no-gallery", "--export") == 0
    files = contents(tmp_path / "export")
    for name in ("paper", "people", "balanced_ap", "misses", "errors", "verdict"):
        assert {f"{name}.md", f"{name}.csv", f"{name}.tex"} <= set(files)
        assert all(b"Synthetic" in files[f"{name}.{suffix}"] for suffix in ("md", "csv", "tex"))
    for name in ("verdict", "raw_balanced_adjusted", "errors", "precision_recall_75", "miss_rate_by_score"):
        assert files[f"{name}.pdf"].startswith(b"%PDF") and b"/Type3" not in files[f"{name}.pdf"]
        assert Image.open(tmp_path / "export" / f"{name}.png").width > 600
        assert "synthetic" in "".join(ElementTree.fromstring(files[f"{name}.svg"]).itertext())
    assert "| Model | AP (%) LS | AP (%) DS | AP50 (%) LS |" in files["paper.md"].decode()


def test_names_stay_text_in_figures(hostile, tmp_path):
    (tmp_path / "audit.json").write_text(audit_text(hostile))
    assert report(tmp_path, "--export", "svg") == 0
    for name in ("recall_by_iou", "errors"):
        labels = {text.strip() for text in ElementTree.parse(tmp_path / "export" / f"{name}.svg").getroot().itertext()}
        assert set(HOSTILE[:4]) <= labels
