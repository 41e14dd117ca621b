"""Makes any of MMDetection's detectors tiny, and checks its weights against the stock head's own gradients."""

import copy
from collections import defaultdict

import torch
from mmengine.logging import MessageHub

from pi_mmdet.plugins.heads.catalogue import WEIGHTED, class_of
from pi_mmdet.plugins.heads.placement import main_head
from tests.models.batches import batch, build, losses_and_gradients, sample

BOXES = [[2, 2, 30, 60], [34, 4, 62, 50], [20, 30, 44, 62]]
_BACKBONES = ("ResNet", "ResNeSt", "TridentResNet", "CSPDarknet", "CSPNeXt")
_WIDTHS = ("in_channels", "out_channels", "feat_channels", "conv_out_channels", "fc_out_channels", "fc_channels")
_DEPTHS = ("num_layers", "stacked_convs", "num_convs")


def dicts_in(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from dicts_in(each)


def can_shrink(model):
    """Two-stage Deformable DETR is left out: its encoder's targets have no classes to show whose a row is."""
    if model.type == "DeformableDETR" and model.as_two_stage:
        return False
    return model.backbone.type in _BACKBONES and "CARAFE" not in str(model) and model.backbone.get("arch") != "P6"


def shrunk(model):
    """The same heads, losses and assigners, with few channels. The transformers' width is fixed in their code."""
    width = 256 if "decoder" in model else 32
    if model.backbone.type == "ResNeSt":
        model.backbone = dict(type="ResNet")
    if isinstance(model.get("neck"), list):
        model.neck = model.neck[0]
    backbone = model.backbone
    backbone.update(init_cfg=None)
    if backbone.type.startswith("CSP"):
        backbone.update(widen_factor=1 / 16, deepen_factor=0.1)
        model.neck.update(in_channels=[16, 32, 64], num_csp_blocks=1)
    elif "neck" in model:
        backbone.update(depth=18, base_channels=4, stem_channels=4, dcn=None, plugins=None)
        backbone.norm_cfg, backbone.conv_cfg = dict(type="BN"), None
        model.neck.in_channels = [channels // 64 for channels in model.neck.in_channels]
    else:
        # A C4 model. Its shared head has one width only, so it is left out.
        backbone.update(base_channels=2, stem_channels=2)
        model.roi_head.pop("shared_head")
        model.roi_head.bbox_roi_extractor.roi_layer.output_size = 7
    for part in dicts_in([value for key, value in model.items() if key != "backbone"]):
        part.update({key: width for key in _WIDTHS if isinstance(part.get(key), int)})
        part.update({key: 2 for key in _DEPTHS if part.get(key, 0) > 2})
        part.update({key: 8 for key in ("feedforward_channels", "num_dn_queries") if key in part})
        part.update({key: 0.0 for key in ("dropout", "ffn_drop", "attn_drop", "proj_drop") if key in part})
        if part.get("type") == "Shared2FCBBoxHead":
            part.fc_out_channels = width
    if "decoder" in model:
        model.update(num_queries=8, test_cfg=dict(max_per_img=8))
    return model


def with_head(model, **options):
    changed = copy.deepcopy(model)
    changed[main_head(changed)].update(options)
    return changed


def with_stock_head(model):
    ours = class_of(model[main_head(model)])
    changed = with_head(model, type=next(stock.__name__ for stock, weighted in WEIGHTED.items() if weighted is ours))
    changed[main_head(changed)].pop("group_weights", None)
    return changed


def start_epoch(epoch):
    """TOOD reads the epoch from the current run."""
    run = MessageHub.get_instance(f"epoch_{epoch}_{len(MessageHub._instance_dict)}")
    run.update_info("epoch", epoch)
    return run


def has_masks(model):
    return "mask_head" in model.get("roi_head", {})


def three_images(masks=False):
    """Each box's class is its group, or 2 where it has none. The middle image has nobody."""
    second = [[0, 0, 64, 64], [4, 30, 24, 60]]
    images = [(BOXES, [0, 1, -1], [0, 1, 2]), ([], [], []), (second, [1, 0], [1, 0])]
    return batch(*(sample(boxes, groups, labels=labels, masks=masks) for boxes, groups, labels in images))


def assert_weights_reach_their_people(model):
    """Stock MMDetection is the oracle: the class that it gives a row shows whose row it is.

    In every loss of the head, the gradient of a person's rows must be their weight times the stock one, and that of
    every other row must not move.
    """
    weights = {"DS": 5, "LS": 2}
    stock, ours = (_loss_inputs(each) for each in (with_stock_head(model), with_head(model, group_weights=weights)))
    assert stock.keys() == ours.keys()
    for stage, calls in stock.items():
        labels, is_positive = _classes(calls)
        assert {0, 1} <= set(labels.tolist()), "each group needs a positive"
        factors = torch.where(labels == 0, 5, torch.where(labels == 1, 2, 1))
        by_rows = {
            len(each): each for each in (factors[is_positive].repeat_interleave(4), factors[is_positive], factors)
        }
        assert len(calls) > 1 and calls.keys() == ours[stage].keys()
        for name in calls:
            before, after = (torch.cat([_gradient(given[0]) for given in each[stage][name]]) for each in (stock, ours))
            assert before.any(), name
            torch.testing.assert_close(after, before * by_rows[len(before)][:, None], rtol=1e-4, atol=1e-7)


def _gradient(rows):
    return (torch.zeros_like(rows) if rows.grad is None else rows.grad).flatten().view(len(rows), rows[:1].numel())


def _loss_inputs(model_cfg):
    """For each stage, and each of its loss modules, the predictions and targets of every call."""
    if "roi_head" in model_cfg:
        # With few proposals every positive is sampled, even by OHEM.
        model_cfg.train_cfg.rpn_proposal.max_per_img = 8
    model, calls = build(model_cfg, rois=32), defaultdict(lambda: defaultdict(list))

    def watch(stage, name):
        def hook(module, given):
            if not torch.is_grad_enabled():
                return given  # OHEM ranks its RoIs by their loss.
            # A copy gets the gradient of this loss alone.
            rows = given[0].clone()
            rows.retain_grad()
            calls[stage][name.removeprefix("initial_")].append((rows, given[1]))
            return rows, *given[1:]

        return hook

    for path, module in model.named_modules():
        stage, _, name = path.rpartition(".")
        if "bbox_head" in stage and "loss_" in name:
            module.register_forward_pre_hook(watch(stage, name))
    losses_and_gradients(model.train(), three_images(has_masks(model_cfg)))
    return calls


def _classes(calls):
    targets = torch.cat([given[0] if isinstance(given, tuple) else given for _, given in calls["loss_cls"]])
    if targets.dim() == 2:
        # VFNet's and YOLOX's targets are an IoU in the class's column.
        targets = torch.where(targets.any(1), targets.argmax(1), 3)
    if "loss_obj" in calls:
        is_object = calls["loss_obj"][0][1].flatten() > 0
        return torch.full_like(is_object, 3, dtype=torch.long).masked_scatter(is_object, targets), is_object
    return targets, targets < 3
