"""The tensors that a training step keeps for its backward pass, which are most of the memory that it needs on a GPU.

They are added up on the CPU, in 32 bits, for one synthetic image of BDD100K's size, and multiplied by the batch size.
The weights, their gradients, the optimiser and temporary tensors are not counted.
"""

import argparse
import tempfile
from pathlib import Path

import torch

from pi_mmdet.plugins.running import CheckedRunner, load_config
from pi_mmdet.plugins.running.devices import use_device
from pi_mmdet.synthetic import write_dataset

MODELS = (
    *(f"faster_rcnn_{backbone}" for backbone in ("r50_fpn", "r101_fpn", "r50_c4", "x101_32x8d_fpn")),
    *("cascade_rcnn_r50_fpn", "retinanet_r50_fpn", "fcos_r50_fpn", "rtmdet_tiny", "detr_r50"),
)
BATCH = 8


def kept_bytes(config: str, folder: Path) -> int:
    cfg = load_config(config, {"log_level": "ERROR", "visualizer.name": config}, folder / "run")
    cfg.train_dataloader.update(batch_size=1, num_workers=0, persistent_workers=False)
    cfg.train_dataloader.dataset.update(data_root=str(folder / "data"), cache=False)
    runner = CheckedRunner.from_cfg(cfg)
    model = runner.model.train()
    data = model.data_preprocessor(next(runner.train_loop.dataloader_iterator), True)
    kept: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: torch.Tensor) -> None:
        # Several layers may keep one tensor, or views of it. Holding its storage stops the address from being reused.
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        model(**data, mode="loss")
    weights = {values.untyped_storage().data_ptr() for values in model.state_dict().values()}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=[f"{model}_bdd" for model in MODELS], help="`_bdd` configs")
    configs = parser.parse_args().configs
    use_device("cpu")
    with tempfile.TemporaryDirectory() as name:
        write_dataset(Path(name, "data"), train_images=8, val_images=1, seed=0)
        for config in configs:
            gib = BATCH * kept_bytes(config, Path(name)) / 2**30
            print(f"{config:34}{gib:6.1f} GiB for {BATCH} images", flush=True)


if __name__ == "__main__":
    main()
