# Reweighting with no change to the loss: the sampler picks a group at random, and then an image that contains it.
_base_ = "./faster_rcnn_r50_fpn_bdd.py"

train_dataloader = dict(sampler=dict(type="GroupBalancedSampler"))
