"""RoIAlign as two matrix products, for `randomness.deterministic=True` on a GPU.

torchvision's own deterministic version, at `sampling_ratio=0`, samples the whole feature map for each bin, and runs out
of memory (pytorch/vision issue 8168). Bilinear sampling is separable: a bin is a weighted sum of rows, and then of
columns. `mmcv_ops` calls this. Applies to every torchvision from 0.16.
"""

import torch
from torch import Tensor

#: RoIs pooled at once. The largest FPN level of a 1333 x 800 image then needs about 150 MB.
_CHUNK = 64


def separable_roi_align(
    features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, sampling_ratio: int, aligned: bool
) -> Tensor:
    """`torchvision.ops.roi_align`: (N, C, H, W) features and (K, 5) RoIs give (K, C, *size)."""
    image_of = rois[:, 0].long()
    order = image_of.argsort(stable=True)
    corners = rois[order, 1:].detach() * scale - (0.5 if aligned else 0)
    counts = image_of.bincount(minlength=len(features)).tolist()
    pooled = []
    with torch.autocast(features.device.type, enabled=False):
        for image, boxes in zip(features.contiguous(), corners.split(counts), strict=True):
            for chunk in boxes.split(_CHUNK):
                rows = _bin_weights(chunk[:, 1], chunk[:, 3], size[0], image.size(1), sampling_ratio, aligned)
                columns = _bin_weights(chunk[:, 0], chunk[:, 2], size[1], image.size(2), sampling_ratio, aligned)
                pooled.append(torch.einsum("kph,chkq->kcpq", rows, torch.einsum("chw,kqw->chkq", image, columns)))
    return torch.cat(pooled)[order.argsort()].contiguous()


def _bin_weights(start: Tensor, end: Tensor, bins: int, pixels: int, sampling_ratio: int, aligned: bool) -> Tensor:
    """The weight of each pixel in each bin of each RoI, along one axis: (K, bins, pixels)."""
    length = end - start if aligned else (end - start).clamp(min=1)
    step = (length / bins)[:, None, None]
    samples = torch.full_like(step, sampling_ratio) if sampling_ratio > 0 else step.ceil()
    most = max(1, int(samples.max())) if len(start) else 1
    sample, bin_index, pixel = (torch.arange(count, device=start.device) for count in (most, bins, pixels))
    at = start[:, None, None] + bin_index[:, None] * step + (sample + 0.5) * step / samples.clamp(min=1)
    share = ((sample < samples) & (at >= -1) & (at <= pixels)) / samples.clamp(min=1)
    nearness = (1 - (at.clamp(0, pixels - 1)[..., None] - pixel).abs()).clamp(min=0)
    return (nearness * share[..., None]).sum(dim=2)
