"""Split the WIDER FACE images that are on disk into halves, for the study in this folder.

python tools/benchmarks/wider_face/split.py labels.json.gz groups.csv data/wider_face
"""

import argparse
import json
from pathlib import Path

import pandas as pd

from pi_mmdet.core.vocabulary import DS
from pi_mmdet.formats.tones import FITZPATRICK, fold_tones
from pi_mmdet.io.atomic import write_files
from pi_mmdet.io.json_file import read_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="the faces, as COCO")
    parser.add_argument("groups", type=Path, help="a group table with the columns image, label_id and fitzpatrick")
    parser.add_argument("folder", type=Path, help="holds images/, and gets each half's labels and groups")
    args = parser.parse_args()

    labels, groups = read_json(args.labels), pd.read_csv(args.groups)
    tones = fold_tones(groups["fitzpatrick"], FITZPATRICK, str(args.groups))
    darker = groups["image"][pd.Series(tones) == DS].value_counts()
    images = [image for image in labels["images"] if (args.folder / "images" / image["file_name"]).is_file()]
    # Dealing them out in this order gives each half about as many of the few DS faces.
    images.sort(key=lambda image: (darker.get(image["file_name"], 0), image["file_name"]))
    for name, half in (("train", images[::2]), ("val", images[1::2])):
        names = {image["id"]: image["file_name"] for image in half}
        faces = [face for face in labels["annotations"] if face["image_id"] in names]
        write_files(
            {
                args.folder / f"{name}.json": json.dumps(labels | {"images": half, "annotations": faces}),
                args.folder / f"{name}.csv": groups[groups["image"].isin(names.values())].to_csv(index=False),
            }
        )
        print(f"{name}: {len(half)} images, {len(faces)} faces")


if __name__ == "__main__":
    main()
