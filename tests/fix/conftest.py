import json

import numpy as np
import pytest

from tests.predict.conftest import command, workplace  # noqa: F401


def shy_of_small(seed, images=120):
    """Labels, and a model that scores small people below its false positives, which are large."""
    random, people, found = np.random.default_rng(seed), [], []
    for image in range(images):
        for lane, (group, height, level) in enumerate((("small", 30, 0.35), ("large", 120, 0.8), (None, 120, 0.4))):
            box = [200 * lane + int(random.integers(100)), int(random.integers(300)), height / 2, height]
            record = {"image_id": image, "category_id": 1, "bbox": box}
            found.append(record | {"score": float(np.clip(random.normal(level, 0.1), 0.01, 0.99))})
            people += [record | {"id": len(people), "attributes": {"build": group}}] if group else []
    files = [{"id": image, "file_name": f"{image}.png", "width": 640, "height": 480} for image in range(images)]
    return {"images": files, "annotations": people, "categories": [{"id": 1, "name": "person"}]}, found


@pytest.fixture
def saved(workplace):  # noqa: F811
    """`labels.json` and `model.json`, and the same model on other images in `fresh/`."""
    for seed, folder in enumerate((workplace, workplace / "fresh")):
        folder.mkdir(exist_ok=True)
        for name, content in zip(("labels", "model"), shy_of_small(seed), strict=True):
            (folder / f"{name}.json").write_text(json.dumps(content))
