"""A task folder as a Label Studio project, or as a batch for MTurk and the tools that read its files."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import pandas as pd

from pi_mmdet.annotate.choices import LABEL_STUDIO, PLATFORMS, VOTES_PER_ITEM
from pi_mmdet.annotate.tasks.folder import TASKS_NAME, VIEWS, picture_name, read_tasks, showable_items
from pi_mmdet.annotate.tasks.scheme import Scheme
from pi_mmdet.core.doubts import checked_assumptions, settle
from pi_mmdet.core.errors import InputError
from pi_mmdet.core.tables import Note
from pi_mmdet.io.atomic import replacing
from pi_mmdet.io.outputs import OutputFolder
from pi_mmdet.io.progress import track
from pi_mmdet.io.spreadsheet import csv_text
from pi_mmdet.render.templating import render

#: Where Label Studio serves the files under its `LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT`.
_LOCAL_FILES = "/data/local-files/?d="
_TEMPLATES = Path(__file__).with_name("templates")
_FILES = ("import.json", "interface.xml", "project.json", "batch.csv", "template.html")


def export_tasks(
    folder: Path, out: Path, platform: str = LABEL_STUDIO, image_url: str | None = None, assume: Sequence[str] = ()
) -> tuple[int, list[Note]]:
    """Write a platform's files and a copy of the pictures into `out`. Nothing is uploaded.

    Args:
        image_url: the address at which the user will host `out`. Label Studio needs none.

    Returns:
        The number of items, and what to tell the user.
    """
    if platform not in PLATFORMS:
        raise InputError(f"Cannot export to {platform!r}. Choose {' or '.join(PLATFORMS)}.")
    if image_url is not None and not re.fullmatch(r"""https?://[^\s"'<>]+""", image_url):
        raise InputError(f"--image-url must be an http or https address with no spaces or quotes, not {image_url!r}.")
    tasks = read_tasks(folder)
    if (out / TASKS_NAME).exists():
        raise InputError(f"{out} is a task folder, whose votes must not be hosted. Choose another --out.")
    items, notes = showable_items(folder, tasks)
    # The votes that come back would not say who was never shown.
    notes = settle(notes, checked_assumptions(assume))
    if image_url is not None:
        prefix = image_url if image_url.endswith(("/", "=")) else f"{image_url}/"
    elif platform == LABEL_STUDIO:
        prefix = _LOCAL_FILES
    else:
        prefix = ""
        text = f"The pictures' addresses are relative. Host {out}, and export again with its address as --image-url."
        notes.append(Note(text, "warning"))

    # Each task carries its box, so the votes that come back make a group table by themselves.
    rows = [
        msgspec.structs.asdict(item)
        | {view: prefix + picture_name(item.item, view) for view in VIEWS}
        | {"scheme": tasks.scheme.name, "synthetic": str(tasks.synthetic).lower()}
        # Ids are hashes, so sorting by them shuffles the tasks and separates people from the same image.
        for item in sorted(items, key=lambda item: item.item)
    ]
    files = (_label_studio_files if platform == LABEL_STUDIO else _mturk_files)(tasks.scheme, rows)
    output = OutputFolder(out, "annotate export")
    output.check(files)
    # A picture is named by its item's hash, so a file of that name is ours.
    for name in track([picture_name(item.item, view) for item in items for view in VIEWS], "Copying pictures"):
        with replacing(out / name) as scratch:
            shutil.copyfile(folder / name, scratch)
    output.write({out / name: text for name, text in files.items()}, keep=_FILES)
    return len(items), notes


def _label_studio_files(scheme: Scheme, rows: list[dict[str, Any]]) -> dict[str, str]:
    interface = _label_studio_interface(scheme)
    project = {
        "title": f"Label {scheme.attribute}"[:50],
        "label_config": interface,
        "expert_instruction": render("instructions.html", folder=_TEMPLATES, scheme=scheme),
        "show_instruction": True,
        "maximum_annotations": VOTES_PER_ITEM,
        "sampling": "Uniform sampling",
        "enable_empty_annotation": False,
        "show_collab_predictions": False,
    }
    return {
        "import.json": json.dumps([{"data": row} for row in rows], indent=1) + "\n",
        "interface.xml": interface,
        "project.json": json.dumps(project, indent=1) + "\n",
    }


def _label_studio_interface(scheme: Scheme) -> str:
    def add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, attributes)

    def literal(text: str) -> str:
        # Label Studio takes `$word` for a field of the task, and has no escape for it.
        return text.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")

    root = ElementTree.Element("View")
    add(root, "Header", value=literal(scheme.question))
    views = add(root, "View", style="display: flex; gap: 1em")
    for view, share in zip(VIEWS, (2, 3), strict=True):
        add(add(views, "View", style=f"flex: {share}"), "Image", name=view, value=f"${view}", maxHeight="55vh")
    scale = add(root, "View", style="display: flex; flex-wrap: wrap; gap: 0 1.5em")
    for answer in scheme.answers:
        if answer.colours:
            card = add(scale, "View", style="display: flex; gap: 2px; align-items: center")
            for colour in answer.colours:
                add(card, "View", style=f"width: 28px; height: 28px; background: {colour}")
            add(card, "Header", value=literal(answer.text), size="5")
    choices = add(root, "Choices", name="label", toName="crop", choice="single-radio", required="true")
    choices.set("showInline", "true")
    for answer in scheme.answers:
        add(choices, "Choice", value=literal(answer.text), alias=answer.value, hotkey=answer.key)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _mturk_files(scheme: Scheme, rows: list[dict[str, Any]]) -> dict[str, str]:
    # MTurk fills in `${column}`, so the scheme's own dollar signs become character references.
    template = render("mturk.html", folder=_TEMPLATES, scheme=scheme).replace("$", "&#36;")
    for view in VIEWS:
        template = template.replace(f'<img id="{view}"', f'<img id="{view}" src="${{{view}}}"')
    return {"batch.csv": csv_text(pd.DataFrame(rows)), "template.html": template}
