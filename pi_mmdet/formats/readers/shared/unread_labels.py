"""Name the label formats that are not read, so that a refusal says what a file is."""

import re
from collections.abc import Collection

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.image_names import examples

SWAPPED = "Give the labels first, then the detections."

_READ = (
    "COCO and LVIS, BDD100K and Scalabel, YOLO, Pascal VOC, CVAT XML, KITTI, MOT, CrowdHuman, EuroCity Persons, "
    "WiderPerson, Open Images and MIAP, FACET, and FHIBE"
)
_JSON_KEYS = {
    "a LabelMe file": {"shapes", "imagepath"},
    "a Label Studio export": {"data", "annotations"},
    "a project of the VGG Image Annotator": {"_via_img_metadata"},
    "a Create ML file": {"image", "annotations"},
    "a Supervisely file": {"size", "objects", "tags"},
    "a Cityscapes file": {"imgheight", "imgwidth", "objects"},
    "a Datumaro file": {"items", "categories"},
    "a Labelbox export": {"data_row"},
    "a SageMaker Ground Truth manifest": {"source_ref"},
    "an OpenLABEL file": {"openlabel"},
    "a nuScenes or nuImages table": {"token", "attribute_tokens"},
    "a Jupyter notebook": {"cells", "nbformat"},
}
_TEXT_STARTS = {
    r"(-?[0-9]+,){7}[0-9]+,?$": "a file of VisDrone's labels",
    r"\S+\.jpg\n[0-9]+\n[0-9]+ ": "a file of WIDER FACE's labels",
    r"% bbGt": "a file of Caltech's or KAIST's labels",
    r"# Compatible with PASCAL|# PASCAL Annotation": "a file of Penn-Fudan's or INRIA's labels",
    r"(imagesource:|([0-9.]+ ){8}[a-z-]+ [012]$)": "a file of DOTA's labels",
    r"[0-9]+ [0-9]+ [0-9]+ [0-9]+ [0-9]+ [0-~]*[:-~]": "a file of MOTS masks",
    r"(?i:<!doctype html|<html)": "a web page, as a failed download leaves behind",
}


def refusal(where: str, kind: str) -> InputError:
    return InputError(f"{where} is {kind}, which is not read as labels. The label formats that are read: {_READ}.")


def json_kind(keys: Collection[str]) -> str | None:
    """What has these keys, given as `plain_key`s, at its top or in its records."""
    return next((kind for kind, needed in _JSON_KEYS.items() if needed <= set(keys)), None)


def text_kind(start: str) -> str | None:
    """What a file that starts with this text is."""
    return next((kind for pattern, kind in _TEXT_STARTS.items() if re.match(pattern, start, re.MULTILINE)), None)


def table_kind(columns: Collection[str]) -> str:
    """What a table with these columns is."""
    if {"filename", "xmin", "class"} <= set(columns):
        return "a table of boxes for TensorFlow's Object Detection API"
    if "image" in columns and "score" not in columns:
        return f"a table that may belong in --groups (its columns are {examples(columns, 8)})"
    return f"a table with the columns {examples(columns, 8)}"
