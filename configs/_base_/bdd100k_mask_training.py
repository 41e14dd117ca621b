# Everything in a Mask R-CNN's `_bdd` config except the model.
_base_ = "./bdd100k_training.py"

# The dataset turns with_mask off when the labels have no masks. BDD100K's detection labels have none.
train_pipeline = [dict(step, with_mask=True) if "with_mask" in step else step for step in _base_.train_pipeline]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
