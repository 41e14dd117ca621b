"""The pickle that `--out` writes."""

from typing import Any

import mmengine
from mmdet.evaluation import DumpDetResults
from mmengine.logging import print_log

from pi_mmdet.io.atomic import replacing

#: A pickled list of predictions. One that MMDetection's own tool wrote looks the same.
SIGNATURE = rb"\x80.*pred_instances"


class RawPredictions(DumpDetResults):
    """MMDetection's own dump, written atomically."""

    default_prefix = "raw"

    def compute_metrics(self, results: list[dict[str, Any]]) -> dict[str, float]:
        with replacing(self.out_file_path) as scratch:
            mmengine.dump(results, scratch, file_format="pkl")
        print_log(f"Raw predictions: {self.out_file_path}", "current")
        return {}
