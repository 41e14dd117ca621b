"""An option is declared once, and everything that takes it follows."""

import doctest
import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from pi_mmdet import InputError, audit
from pi_mmdet.cli import build_parser
from pi_mmdet.cli.flags import audit_options
from pi_mmdet.core.option import Section, option, options_of
from pi_mmdet.core.options import OPTIONS, AuditOptions
from tools.dev import options as generating


def parsed(*flags):
    return audit_options(build_parser("audit").parse_args(["audit", "labels", "found", "--out", "out", *flags]))


@pytest.mark.parametrize(("path", "text"), generating.generated().items(), ids=["audit()", "the reference"])
def test_what_is_generated_is_up_to_date(path, text):
    assert path.read_text() == text, "Run: python -m tools.dev.options"


def test_the_signature_is_the_functions_own_and_every_parameter_is_described():
    assert set(audit.__kwdefaults__) == set(OPTIONS) and not vars(audit)
    assert audit.__kwdefaults__ == {name: one.default for name, one in OPTIONS.items()}
    assert all(f"\n    {name}: " in inspect.getdoc(audit) for name in inspect.signature(audit).parameters)


def test_the_docstrings_example_runs():
    (example,) = doctest.DocTestFinder().find(audit, globs={"audit": audit})
    assert doctest.DocTestRunner().run(example) == (0, 4)


def test_a_new_declaration_reaches_the_signature_and_the_reference():
    @dataclass
    class More:
        patience: "int" = option(3, Section.HOW, "how long to wait", metavar="N")

    options = [*OPTIONS.values(), *options_of(More).values()]
    namespace = {}
    exec(generating.api_source(generating.API.read_text(), options), namespace)
    assert namespace["audit"].__kwdefaults__["patience"] == 3
    assert "patience: how long to wait." in namespace["audit"].__doc__
    assert "| `--patience N` | how long to wait | 3 |" in generating.reference_page("", options)


def test_flags_and_keywords_give_the_same_options():
    flags = "--by a,b --by c --score 0.5,0.25 --no-people --max-fppi 0.2 --groups x --groups y --seed 4 --discover"
    keywords = {"by": ["a", "b", "c"], "score": np.array([0.5, 0.25]), "people": False, "max_fppi": 0.2}
    assert parsed(*flags.split()) == AuditOptions.of(**keywords, groups=["x", "y"], seed=4, discover=True, out="out")
    assert parsed() == AuditOptions.of(out="out")
    assert parsed("--no-gallery").settings.gallery == 0


def test_each_run_gets_its_own_score_and_checking_twice_changes_nothing():
    settings = parsed("--score=-1,0.25").settings
    assert [settings.of_run(index).score for index in (0, 1)] == [-1, 0.25]
    assert settings.checked() == settings
    assert parsed("--score", "0.3").settings.of_run(1).score == 0.3
    with pytest.raises(InputError, match="--score has 2 values, and the number of runs is 3"):
        settings.check_run_count(3)


@pytest.mark.parametrize(
    "given",
    [{"score": "high"}, {"score": []}, {"score": {"a": 1}}, {"score": (0.5, np.nan)}, {"max_fppi": -1}, {"seed": 1.5}],
    ids=str,
)
def test_a_bad_value_names_its_flag(given):
    with pytest.raises(InputError, match=OPTIONS[next(iter(given))].flag):
        AuditOptions.of(**given)
