import csv
import io
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pi_mmdet.render import numbers
from pi_mmdet.render.table import Column, Table, TableCell, TableRow, value_cell
from pi_mmdet.render.table_files import escape_latex, to_csv, to_latex, to_markdown

TABLE = Table(
    "ap_by_group",
    "AP at α = 5 & 95% intervals.",
    [Column("Model", numeric=False), Column("LS", "AP"), Column("DS", "AP"), Column("Gap")],
    [
        TableRow(
            [
                TableCell("=r_50"),
                value_cell(0.598),
                value_cell(0.61, too_few=True),
                value_cell(-0.012, -0.05, 0.03, signed=True),
            ]
        ),
        TableRow(
            [TableCell("[c4]"), value_cell(0.5), value_cell(math.nan, reason="nobody of DS"), TableCell("1,200")],
            "night",
            True,
        ),
    ],
)


@pytest.mark.parametrize(
    ("fraction", "signed", "text"),
    [(0.5924, False, "59.2"), (0.031, True, "+3.1"), (-1e-5, True, "0.0"), (math.nan, False, "-"), (None, True, "-")],
)
def test_points(fraction, signed, text):
    assert numbers.points(fraction, signed=signed) == text


def test_latex_is_booktabs_with_shared_headings():
    lines = to_latex(TABLE).splitlines()
    assert lines[lines.index(r"\toprule") :][:11] == [
        r"\toprule",
        r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{AP} & \multicolumn{1}{c}{} \\",
        r"\cmidrule(lr){2-3}",
        r"Model & LS & DS & Gap \\",
        r"\midrule",
        r"=r\_50 & 59.8 & 61.0\textsuperscript{$\dagger$} & $-$1.2 {\scriptsize [$-$5.0, +3.0]} \\",
        r"\midrule",
        r"\multicolumn{4}{l}{\emph{night}} \\",
        r"\textbf{{[}c4{]}} & \textbf{50.0} & \textbf{--}\textsuperscript{a} & \textbf{1,200} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert r"\caption{AP at $\alpha$ = 5 \& 95\% intervals.}" in lines


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(st.sampled_from(list("\\{}$&#^_%~\n input")), max_size=12))
def test_no_latex_syntax_survives_escaping(text):
    harmless = r"\\text(backslash|asciitilde|asciicircum)\{\}|\\[&%$#_{}]"
    assert not re.search(r"[\\{}$&#^_%~\n]", re.sub(harmless, "", escape_latex(text)))


def test_csv_has_numbers_blanks_and_no_formula():
    first, second = csv.DictReader(io.StringIO(to_csv(TABLE).lstrip("\ufeff")))
    assert [float(first[name]) for name in ("AP LS", "Gap", "Gap low", "Gap high")] == [59.8, -1.2, -5, 3]
    assert not first["Model"].startswith("=") and first["Model"].endswith("=r_50") and "Too few" in first["Note"]
    assert [second[name] for name in ("Section", "AP DS", "Gap", "Note")] == ["night", "", "1200", "nobody of DS."]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(st.sampled_from(list("\\`*_[]()<>|&!#~$ \nab;")), max_size=12))
def test_a_markdown_parser_reads_any_name_as_text(name):
    table = Table(
        "t", "T", [Column("Who", numeric=False), Column("AP")], [TableRow([TableCell(name), TableCell("1.0")])]
    )
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(table))
    who, figure = (tokens[index + 1].children for index, token in enumerate(tokens) if token.type == "td_open")
    assert {token.type for token in who} <= {"text"}
    assert "".join(token.content for token in who).split() == name.split() and figure[0].content == "1.0"


def test_markdown_gives_the_reason_for_a_dash():
    text = to_markdown(TABLE)
    assert "| **–** (a) |" in text and "\n(a) nobody of DS.\n" in text and "−1.2 (−5.0 to +3.0)" in text
