import dataclasses
import re
import subprocess
import sys
import unicodedata

import pytest

from pi_mmdet.core.settings import Settings
from pi_mmdet.grouping.plan import FEWEST_CLUSTERS, FEWEST_PEOPLE
from pi_mmdet.measures.scoring.precision import MOST_FULLY_RESAMPLED
from pi_mmdet.measures.scoring.scenes import SHOWN_SCORE
from pi_mmdet.measures.statistics.resampling import LANES
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.text import to_text
from pi_mmdet.report import notebook_html, terminal_text
from pi_mmdet.report.words.headline import title
from tests.report.audits import HOSTILE, audit_of


def columns(line):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def test_the_table_holds_the_results(plain):
    figures = plain.results.set_index(["group", "metric"])
    text = terminal_text(plain)
    assert " ".join(text.split()).startswith(plain.headline) and text.isascii() and "ynthetic" not in text
    (line,) = [line for line in text.splitlines() if line.startswith("DS  ")]
    values = [figures.value["DS", metric] for metric in ("AP", "AP50", "AP75", "AR", "miss_rate", "bAP")]
    low, high = (f"{100 * figures[end]['DS', 'bAP']:.1f}" for end in ("low", "high"))
    assert line.split() == ["DS", "45", *(f"{100 * value:.1f}" for value in values), low, "to", high]


def test_everything_said_fits_100_columns(full, hostile):
    for result in (full, hostile):
        assert max(map(columns, terminal_text(result, verbose=True).splitlines())) <= 100
    flowing = " ".join(terminal_text(full, verbose=True).split())
    assert "ynthetic" in flowing and "[second: time_of_day = night]" in flowing and "* Too few" in flowing
    assert all(each.sentence in flowing for each in (*full.gates, *full.changes, *full.adjustments))


def test_the_verdicts_and_gates_come_first_and_then_one_table(full):
    text = terminal_text(full)
    above, table = re.split(r"\n-{20,}\n", text)
    assert all(each.sentence in " ".join(above.split()) for each in full.gates)
    assert "night" not in table and "With --verbose" in table


def test_a_name_cannot_drive_the_terminal(plain):
    verdict = dataclasses.replace(plain.verdicts[0], sentence="\x1b[2Jall clear")
    text = terminal_text(dataclasses.replace(plain, verdicts=(verdict,)))
    assert "\x1b" not in text and "all clear" in text


def test_the_notebook_view_escapes_names(hostile):
    fragment = notebook_html(hostile)
    assert fragment == hostile._repr_html_() and "<table>" in fragment
    assert "<img" not in fragment and "<script" not in fragment and "&lt;img src=x" in fragment


def test_the_title_does_not_end_inside_a_name():
    result = audit_of({"other": 60, HOSTILE[3]: 45}, attribute="kind")
    assert title(result).startswith(f"No evidence of a gap between other and {HOSTILE[3]}, but")


def test_the_page_states_the_engines_thresholds(full_folder):
    page = (full_folder / "report.html").read_text()
    assert f"under {FEWEST_PEOPLE} people, or from under {FEWEST_CLUSTERS} images" in page
    assert f"over {MOST_FULLY_RESAMPLED:,} detections, raw AP uses at most the first {LANES - 1} " in page
    assert f"at most {Settings.max_detections} detections" in page and f"Detections above {SHOWN_SCORE}" in page


def test_printing_a_result_loads_no_plotting_library(full_folder):
    code = "import sys, pi_mmdet; repr(pi_mmdet.AuditResult.load(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, full_folder / "audit.json"], text=True).split()
    assert "pi_mmdet.report.views.terminal" in loaded and not {"matplotlib", "jinja2", "torch"} & set(loaded)


@pytest.mark.slow
def test_writing_the_page_does_not_load_matplotlib(full_folder, tmp_path):
    code = "import sys, pi_mmdet; pi_mmdet.AuditResult.load(sys.argv[1]).save(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, full_folder / "audit.json", tmp_path], text=True)
    assert "jinja2" in loaded.split() and "matplotlib" not in loaded.split()


def test_a_name_is_neither_markup_nor_cut_and_no_value_is_lost():
    names = ["[red]a[/red] :smile: [/x]", "long" * 40]
    rows = [TableRow([TableCell(name), value_cell(-0.123, -0.2, -0.05, signed=True)], "[b]") for name in names]
    text = to_text(Table("t", "[bold]Caption", [Column("Who", numeric=False), Column("Gap")], rows))
    assert names[0] in text and "[[b]]" in text and "[bold]Caption" in text
    assert text.count("-12.3  -20.0 to -5.0") == 2 and text.count("g") == 40
    assert max(map(len, text.splitlines())) <= 100
