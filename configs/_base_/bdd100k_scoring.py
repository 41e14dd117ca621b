# Everything in a `_coco` config except the model and its checkpoint.
_base_ = ["./datasets/bdd100k_coco_models.py", "./default_runtime.py"]

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
