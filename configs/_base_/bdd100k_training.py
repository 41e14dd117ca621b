# Everything in a `_bdd` config except the model.
_base_ = ["./datasets/bdd100k.py", "./schedules/paper.py", "./default_runtime.py"]

# 8 images per step over all devices. Setting batch_size overrides that, and is per device.
train_dataloader = dict(batch_size=None, batch_sampler=dict(_delete_=True, type="TotalBatchSampler", total=8))
