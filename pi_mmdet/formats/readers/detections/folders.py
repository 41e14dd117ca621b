"""Find the detection files in and below a folder, and tell their format."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.image_names import examples
from pi_mmdet.formats.readers.detections import inferencer, kitti_results, mot_detections, text_folder, voc_results
from pi_mmdet.formats.readers.labels.label_files import frames_in_folder
from pi_mmdet.formats.readers.shared import scalabel
from pi_mmdet.formats.readers.shared.detection_parts import DetectionParts
from pi_mmdet.io import limits
from pi_mmdet.io.json_file import json_bytes, read_document
from pi_mmdet.io.progress import track
from pi_mmdet.io.raw_file import decode_text, files_below, read_bytes

#: The folders that Ultralytics and DetInferencer put their files in. They are no part of an image's name.
OUTPUT_FOLDERS = ("labels", "preds")
_NOT_IMAGES = ("classes", "readme")


def read_folder(folder: Path) -> tuple[DetectionParts, str]:
    """The detections, and one hash of all their files."""
    digest, where = hashlib.sha256(), str(folder)

    def texts(paths: list[Path]) -> Iterator[tuple[Path, str]]:
        for path in track(paths, "Reading files"):
            data = read_bytes(path, limits.MAX_TABLE_BYTES)
            digest.update(f"{path.relative_to(folder).as_posix()}\0{len(data)}\0".encode(errors="replace") + data)
            yield path, decode_text(data, str(path))

    def names(paths: list[Path]) -> list[str]:
        below = (path.relative_to(folder) for path in paths)
        return [
            "/".join([*(part for part in each.parts[:-1] if part not in OUTPUT_FOLDERS), each.stem]) for each in below
        ]

    files = [folder / name for name in files_below(folder)]
    text_paths, json_paths = _outputs(folder, files, ".txt"), _outputs(folder, files, ".json")
    first = next((decode_text(read_bytes(path), str(path)) for path in text_paths if path.stat().st_size), "")
    if json_paths and read_document(*json_bytes(json_paths[0]), lambda document: inferencer.is_image(document.top))[0]:
        parts = inferencer.read_detections(texts(json_paths), names(json_paths), where)
    elif sequences := _mot_sequences(text_paths, first, where):
        found = {sequences[path]: mot_detections.read_detections(text, str(path)) for path, text in texts([*sequences])}
        parts = mot_detections.joined_sequences(found)
    elif of_classes := list(filter(voc_results.is_results, text_paths)):
        parts = voc_results.read_detections(texts(of_classes), where)
    elif kitti_results.is_kitti(first):
        parts = kitti_results.read_detections(texts(text_paths), names(text_paths))
    elif text_paths:
        parts = text_folder.read_detections(texts(text_paths), names(text_paths), where)
    elif json_paths:
        frames, sha256 = frames_in_folder(folder)
        return scalabel.read_detections(frames, where), sha256
    else:
        listed = examples(path.name for path in files) or "it is empty"
        raise InputError(f"{folder} holds no .txt or .json files ({listed}). See docs/detections.md for the formats.")
    return parts, digest.hexdigest()


def _outputs(folder: Path, files: list[Path], suffix: str) -> list[Path]:
    """The files of one kind. Where a tool's own folder holds some, the others are logs and the like."""
    paths = [path for path in files if path.suffix.lower() == suffix and path.stem.lower() not in _NOT_IMAGES]
    depth = len(folder.parts)
    return [path for path in paths if not set(path.parts[depth:-1]).isdisjoint(OUTPUT_FOLDERS)] or paths


def _mot_sequences(paths: list[Path], first: str, where: str) -> dict[Path, str]:
    """The sequence of each file, in MOTChallenge's own folders or in a tracker's, which has a file per sequence."""
    sequences = {path: path.parent.parent.name for path in paths if path.name == "det.txt"}
    if not sequences and mot_detections.is_sequence(first):
        sequences = {path: path.stem for path in paths}
    for name, count in Counter(sequences.values()).most_common(1):
        if count > 1:
            raise InputError(f"{where} holds {count} files for the sequence {name}. Name the folder of one run.")
    return sequences
