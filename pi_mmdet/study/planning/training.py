"""The job that trains one model with one seed."""

from pathlib import Path

from pi_mmdet.study.jobs import Job
from pi_mmdet.study.planning import keys
from pi_mmdet.study.planning.data import DataSetCache
from pi_mmdet.study.planning.digests import FileDigests
from pi_mmdet.study.planning.recipe import Recipe

#: In units of inference on one image: a training step runs the model forwards and backwards.
_COST_PER_IMAGE = 3


def training_job(name: str, recipe: Recipe, seed: int, work_dir: Path, sets: DataSetCache, digests: FileDigests) -> Job:
    config = recipe.for_training(seed)
    data = sets.training_set(config["train_dataloader"]["dataset"])
    folder = work_dir / "trainings" / keys.training_key(config, data.key, recipe.total_batch, digests)
    schedule = recipe.schedule
    images = schedule.steps[-1] * (data.size if schedule.unit == "epoch" else recipe.total_batch)
    return Job(
        kind="training",
        name=f"train {name} seed {seed}",
        folder=folder,
        config=config,
        checkpoints=tuple(str(folder / file) for file in schedule.files),
        work=_COST_PER_IMAGE * images,
        disk_bytes=recipe.checkpoint_bytes * len(schedule.files),
        inputs=digests.by_path([*data.label_files, config.get("load_from") or ""]),
    )
