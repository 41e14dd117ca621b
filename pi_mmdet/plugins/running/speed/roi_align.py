"""RoIAlign for channels-last features. On a CPU, torchvision's op would copy them, and then use one thread."""

import torch
from mmcv.ops import RoIAlign
from torch import Tensor
from torch.nn.functional import embedding_bag


def pool_channels_last(layer: RoIAlign, features: Tensor, rois: Tensor) -> Tensor:
    """Replaces the layer's `forward`."""
    is_inference_on_cpu = features.is_cpu and not features.requires_grad and features.dtype == torch.float32
    if is_inference_on_cpu and layer.pool_mode == "avg" and len(rois) and rois.isfinite().all():
        return _weighted_pixel_sums(layer, features, rois.float())
    # mmcv's compiled op ignores strides, and would pool the wrong values without an error.
    return RoIAlign.forward(layer, features.contiguous(), rois)


def _weighted_pixel_sums(layer: RoIAlign, features: Tensor, rois: Tensor) -> Tensor:
    """Each pixel's channels are one row of a table, and a bin is a weighted sum of rows: an embedding bag."""
    _, channels, height, width = features.shape
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    down, across = layer.output_size
    corners = rois[:, 1:] * layer.spatial_scale - (0.5 if layer.aligned else 0)
    starts, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    steps = (sizes if layer.aligned else sizes.clamp(min=1)) / rois.new_tensor([across, down])
    samples = torch.full_like(steps, layer.sampling_ratio) if layer.sampling_ratio > 0 else steps.ceil()
    pooled = features.new_zeros(len(rois), down, across, channels)
    # RoIs with the same numbers of samples per bin are pooled together. One with no area has none, and stays 0.
    for samples_x, samples_y in samples[(samples > 0).all(dim=1)].long().unique(dim=0).tolist():
        chosen = ((samples[:, 0] == samples_x) & (samples[:, 1] == samples_y)).nonzero()[:, 0]
        x, x_weights = _neighbours(starts[chosen, 0], steps[chosen, 0], across, samples_x, width)
        y, y_weights = _neighbours(starts[chosen, 1], steps[chosen, 1], down, samples_y, height)
        y = y + rois[chosen, 0].long()[:, None, None] * height
        rows = y[:, :, None, :, None] * width + x[:, None, :, None, :]
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        taps = 4 * samples_x * samples_y
        sums = embedding_bag(rows.reshape(-1, taps), table, mode="sum", per_sample_weights=weights.reshape(-1, taps))
        pooled[chosen] = sums.view(-1, down, across, channels)
    return pooled.permute(0, 3, 1, 2)


def _neighbours(start: Tensor, step: Tensor, bins: int, samples: int, pixels: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the pixels on both sides of each sample, and their weights: each (RoIs, bins, 2 * samples)."""
    start, step = start[:, None, None], step[:, None, None]
    at = start + torch.arange(bins)[:, None] * step + (torch.arange(samples) + 0.5) * step / samples
    share = ((at >= -1) & (at <= pixels)) / samples
    at = at.clamp(0, pixels - 1)
    before, beyond = at.long(), at.frac()
    neighbours = torch.cat([before, (before + 1).clamp(max=pixels - 1)], dim=2)
    return neighbours, torch.cat([(1 - beyond) * share, beyond * share], dim=2)
