# The paper's study with the eight COCO checkpoints that the paper scored, which are Detectron's. See docs/reproduce.md.
_base_ = "./paper.py"

models = {
    name: dict(config=f"{name}_detectron.py") for name, model in _base_.models.items() if model.get("train") is False
}
