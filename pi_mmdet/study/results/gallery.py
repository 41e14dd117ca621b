"""The paper's Figure 5: example detections."""

from typing import Any

from pi_mmdet.audit.api import audit
from pi_mmdet.core.errors import InputError
from pi_mmdet.report.gallery.pictures import build_gallery, contact_sheet
from pi_mmdet.study.planning.plan import LAST
from pi_mmdet.study.planning.schema import Examples
from pi_mmdet.study.results.cells import Cells, why_not_done
from pi_mmdet.study.results.sections import OutputSection

_PICTURES = 12


def gallery(section: OutputSection, output: Examples, cells: Cells) -> None:
    """The worst errors of each kind and group, from the first seed."""
    try:
        _draw(section, output, cells)
    except InputError as error:
        section.remarks.append(f"Empty: {str(error).rstrip('.')}.")


def _draw(section: OutputSection, output: Examples, cells: Cells) -> None:
    plan, variant = cells.plan, cells.plan.design.one(output.model)
    if obstacle := plan.obstacle(variant, output.split):
        raise InputError(obstacle)
    seed = plan.design.seeds_of(variant)[0]
    job, data = plan.inference(variant, output.split, seed, LAST)
    if not job.done:
        raise InputError(why_not_done(job, plan))
    options: dict[str, Any] = data.audit_options | {"resamples": 0, "images": data.source.images, "gallery": _PICTURES}
    examples = build_gallery(audit(data.labels, job.detections, **options))
    if not examples or not examples.pictures:
        raise InputError("there is nobody to show")
    section.picture = contact_sheet(examples)
    section.remarks += [
        f"{variant.title}{'' if seed is None else f', seed {seed}'}: the worst errors of each kind in each group, so "
        "not a fair sample. Arrows point at the person. A solid box is a labelled person, with their group. A broken "
        "box is a detection above 0.85: green ✓ is right at IoU 0.75, yellow ≈ only at 0.5, and red ✗ is wrong.",
        "Row by row: " + "; ".join(picture.title for picture in examples.pictures) + ".",
        *examples.problems,
    ]
    if not plan.synthetic:
        section.remarks.append(
            "These are pictures of people beside a sensitive label. To leave them out, add "
            f"--cfg-options outputs.{section.name}=None."
        )
