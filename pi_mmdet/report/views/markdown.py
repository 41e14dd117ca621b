"""`summary.md`: an audit in brief, for a pull request or a model card. It holds no picture, and no folder's name."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from pi_mmdet.core.result import Result
from pi_mmdet.core.version import __version__
from pi_mmdet.render.table_files import escape_markdown, to_markdown
from pi_mmdet.report.lookup import Lookup
from pi_mmdet.report.tables.findings import findings_table
from pi_mmdet.report.tables.summary import groups_table
from pi_mmdet.report.words import terms
from pi_mmdet.report.words.answers import QUESTIONS, FirstScreen
from pi_mmdet.report.words.brief import explanations, gate_sentences
from pi_mmdet.report.words.headline import paragraphs, title
from pi_mmdet.report.words.limits import limits
from pi_mmdet.report.words.next_steps import next_steps, placeholders

#: The file's first line, by which a CI job finds its earlier comment.
MARK = "<!-- pi_mmdet audit summary -->"
# A comment on a pull request holds 65,536 characters at most.
_MOST_FINDINGS, _MOST_ROWS, _MOST_WARNINGS = 30, 60, 20


def summary_markdown(result: Result) -> str:
    lookup = Lookup(result)
    screen = FirstScreen(result, lookup)
    cautions = terms.cautions(result) + ([terms.PARTIAL_LABELS] if result.settings.partial_labels else [])
    date = f" on {result.date}" if result.date else ""
    blocks = [
        MARK,
        f"# {_text(terms.subject(result))}",
        f"**{_text(title(result))}**",
        *(f"**{_text(badge.text)}.**" for badge in screen.gates()),
        *(f"> {_text(caution)}" for caution in cautions),
        "\n".join(
            f"- **{QUESTIONS[key]}** " + " ".join(_text(one.text) for one in answers)
            for key, answers in screen.answers().items()
        ),
        to_markdown(groups_table(result, lookup, screen.runs, _MOST_ROWS)).strip(),
        _text(terms.resampling(result.settings, result.resampled)),
    ]

    def section(heading: str, *content: str) -> None:
        blocks.extend([f"## {heading}", *filter(None, content)] if any(content) else [])

    verdicts = (each for paragraph in paragraphs(result) for each in paragraph)
    section("Verdict", *map(_text, [*verdicts, *explanations(result)]))
    if findings := findings_table(result, _MOST_FINDINGS):
        section("Findings", to_markdown(findings).strip())
    section("Gates", _bullets(gate_sentences(result)))
    if steps := next_steps(replace(result, arguments=()), lookup):
        described = (
            part
            for step in steps
            for part in (f"**{step.title}.** {_text(f'{step.seen} {step.remedy}')}", _fenced(step.commands))
        )
        section("What to try next", _text(placeholders(result, steps)), *described)
    about = (f"- **{_text(terms.about_label(name))}:** {_text(text)}" for name, text in result.about.items())
    section("About the model and the data", "\n".join(about))
    warnings = [_without_folders(result, note.text) for note in result.notes if note.level == "warning"]
    more = [f"The report has {len(warnings) - _MOST_WARNINGS:,} more."] if len(warnings) > _MOST_WARNINGS else []
    section("Warnings about the input", _bullets([*warnings[:_MOST_WARNINGS], *more]))
    section("Limits", _bullets(limits(result)))
    inputs = (
        f"{source.role.replace('_', ' ')}: {PurePath(source.path).name}"
        + (f", SHA-256 {source.sha256[:12]}" if source.sha256 else "")
        for source in result.sources
    )
    precisions = (f"{run} ran in {precision}" for run, precision in result.precisions.items())
    section("Inputs", _bullets([*inputs, *precisions]))
    blocks.append(f"Audited{date}. Written by pi_mmdet {__version__}. The rest is in report.html and audit.json.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _without_folders(result: Result, text: str) -> str:
    """A summary is published, and a path may hold a user's name."""
    for path in sorted((source.path for source in result.sources), key=len, reverse=True):
        text = text.replace(path, PurePath(path).name or path)
    return text


def _text(text: str) -> str:
    """Text that starts no list or rule either, should it open a line."""
    return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= ))", r"\1\\\2", escape_markdown(text).strip())


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _fenced(commands: tuple[str, ...]) -> str:
    code = "\n".join(commands)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}sh\n{code}\n{fence}" if code else ""
