"""The detector's losses, and its training task."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.shards.dataset import Dataset
from training.config import DetectorConfig
from training.learning import loop
from training.learning.detector_batches import DetectorBatches
from training.learning.loop import Batch, Losses
from training.learning.stream import Stream
from training.learning.triplet import batch_all_triplet
from training.networks.detector import BOX_SHIFT, CELL, COVER, DENSITY, HEAT, LOG_SIZE, OFFSET, UNIT, Detector
from training.networks.device import device
from training.networks.loading import build_detector
from training.networks.maskrcnn import MaskRcnn
from training.networks.masks import Pooling


def train_detector(
    config: DetectorConfig, datasets: list[Dataset], folder: Path, start: Path | None = None
) -> dict[str, Any]:
    """Train from pretrained backbones, or from the weights `start`, into folder/detector.safetensors."""
    torch.manual_seed(config.schedule.seed)
    model = build_detector(config).to(device())
    batches = DetectorBatches(Stream(datasets, config.schedule.seed), config)
    if start is None:
        model.initialize(batches(range(24))["image"].to(device()))
    losses = rcnn_losses if isinstance(model, MaskRcnn) else detector_losses
    return loop.train(loop.task("detector", model, config, datasets, batches, losses, start), folder)


def detector_losses(model: Detector, batch: Batch) -> Losses:
    features = model.features(batch["image"])
    template = model.template(features, batch["exemplars"])
    output = torch.cat([model.head(features), model.head(features, template.take(batch["lender"]))])
    cover = F.pixel_unshuffle(batch["cover"][:, None].float(), CELL)
    pooling = Pooling(**batch["pooling"])
    embeddings = model.embed(features, pooling, model.looks(features, pooling))
    return {
        "center": 4 * heat_loss(output[:, HEAT], batch["heat"], batch["ignored"]),
        "density": 0.6 * density_loss(output[:, DENSITY], batch["density"]),
        "box": box_loss(output, batch["geometry"][batch["owner"]], batch["weight"]),
        "mask": 2.5 * F.binary_cross_entropy_with_logits(output[:, COVER], cover),
        "similarity": 0.4 * batch_all_triplet(embeddings, batch["groups"], batch["types"], model.config.margin),
    }


def heat_loss(logits: Tensor, heat: Tensor, ignored: Tensor) -> Tensor:
    """Cross-entropy weighted by the error itself. A crowded image counts for more, but only by the square root."""
    errors = F.binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).abs()
    return ((errors * ~ignored).sum((1, 2)) / (500 * (heat.sum((1, 2)) + 100)).sqrt()).mean()


def density_loss(log_density: Tensor, density: Tensor) -> Tensor:
    """Poisson deviance of single cells, for where the mass lies, and of larger windows, for how much there is."""
    both = torch.stack([log_density.clamp(max=2).exp(), density], 1) + 1e-6
    total = torch.zeros(len(both), device=both.device)
    for window, weight in ((1, 0.5), (6, 3.0)):
        predicted, true = (F.avg_pool2d(both, window, max(window // 2, 1)) * max(window // 2, 1) ** 2).unbind(1)
        total = total + weight * (predicted - true + true * (true / predicted).log()).sum((1, 2))
    return (total / (30 * (density.sum((1, 2)) + 8)).sqrt()).mean()


def box_loss(output: Tensor, geometry: Tensor, weight: Tensor) -> Tensor:
    """L1 on log sizes, and on displacements as a share of the object's size. `geometry` is (B, h, w, GEOMETRY)."""
    center, log_sides, box_shift, size = geometry.permute(0, 3, 1, 2).split([2, 2, 2, 1], 1)
    rows, columns = (torch.arange(side, device=output.device) for side in output.shape[2:])
    cells = (torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + 0.5) * (CELL / UNIT)
    offset = (output[:, OFFSET] - (center - cells)).abs().sum(1)
    log_size = (output[:, LOG_SIZE] - log_sides).abs().sum(1)
    shift = (output[:, BOX_SHIFT] - box_shift).abs().sum(1)
    return (((2 * offset + shift) / size[:, 0].clamp(min=0.4) + log_size) * weight).sum((1, 2)).mean()


_BOX_NOISE = 0.05  # makes labelled boxes about as loose as detected ones


def rcnn_losses(model: MaskRcnn, batch: Batch) -> Losses:
    """L_cls + L_box + L_mask + L_sim; the first two include the proposal network's."""
    images, maps = model.maps(batch["image"])
    proposals, first = model.rcnn.rpn(images, maps, batch["instances"])
    second = model.rcnn.roi_heads(maps, proposals, images.image_sizes, batch["instances"])[1]
    boxes = batch["embedded"]
    if model.config.embedded_boxes == "detected":
        boxes = model.detections_of(images, maps, proposals, boxes)
    else:
        boxes = [box + _BOX_NOISE * torch.randn_like(box) * (box[:, 2:] - box[:, :2]).tile(2) for box in boxes]
    embeddings = model.embed(images, maps, boxes, "similarity")
    return {
        "class": (first["loss_objectness"] + second["loss_classifier"]).float(),
        "box": (first["loss_rpn_box_reg"] + second["loss_box_reg"]).float(),
        "mask": second["loss_mask"].float(),
        "similarity": batch_all_triplet(embeddings, batch["groups"], batch["types"], model.config.margin),
    }
