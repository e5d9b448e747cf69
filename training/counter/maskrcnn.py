"""SIMCO's own detector: torchvision's Mask R-CNN ResNet50-FPN, with a similarity head on its RoI features."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d, box_iou, nms

from synthgen.errors import InputError
from training import checkpoints
from training.backbones import normalize, pretrained
from training.config import DetectorConfig
from training.counter.detections import PATCH, PATCH_REACH, Detections
from training.counter.network import EMBEDDING
from training.counter.view import Descriptor, View
from training.device import autocast, device
from training.loop import Batch, Losses
from training.triplet import batch_all_triplet

_PIXELS_PER_PROPOSAL = 200
_PIXELS_PER_ROI = 512  # while training; a 512 px image then gets Mask R-CNN's usual 512
_BOX_NOISE = 0.05  # makes labelled boxes about as loose as detected ones
_ANCHORS = (16, 28), (32, 48), (64, 96), (128, 192), (256, 384)
_MOST_OVERLAP = 0.4
Maps = dict[str, Tensor]


class MaskRcnn(nn.Module):
    """With `stock_classes`, it is laid out as torchvision's own checkpoints are, and has no similarity head."""

    def __init__(self, config: DetectorConfig, stock_classes: int | None = None) -> None:
        super().__init__()
        self.config, rois = config, max(config.crop**2 // _PIXELS_PER_ROI, 16)
        self.rcnn = MaskRCNN(
            resnet_fpn_backbone(backbone_name="resnet50", weights=None),
            num_classes=stock_classes or 2,
            rpn_anchor_generator=None if stock_classes else AnchorGenerator(_ANCHORS, ((0.5, 1, 2),) * len(_ANCHORS)),
            rpn_pre_nms_top_n_train=4 * rois,
            rpn_post_nms_top_n_train=4 * rois,
            box_batch_size_per_image=rois,
            box_detections_per_img=10**9,
            box_nms_thresh=_MOST_OVERLAP,
        )
        width = self.rcnn.roi_heads.box_head.fc7.out_features
        self.similarity = None if stock_classes else nn.Linear(width, EMBEDDING)
        self.rcnn.backbone.to(memory_format=torch.channels_last)

    def calibrate(self, images: Tensor) -> None:
        """Prepare an untrained network: load its ResNet, and scale the pyramid's inputs to what `images` give."""
        body, pyramid = self.rcnn.backbone.body, self.rcnn.backbone.fpn
        body.load_state_dict(pretrained("resnet50.a1_in1k", num_classes=0).state_dict())
        with torch.no_grad():
            for maps, block in zip(body(normalize(images[:4])).values(), pyramid.inner_blocks, strict=True):
                block[0].weight /= 2 * maps.square().mean().sqrt()

    def maps(self, images: Tensor) -> tuple[ImageList, Maps]:
        pixels = normalize(images)
        return ImageList(pixels, [(pixels.shape[2], pixels.shape[3])] * len(pixels)), self.rcnn.backbone(pixels)

    def roi_features(self, images: ImageList, maps: Maps, boxes: list[Tensor]) -> Tensor:
        heads = self.rcnn.roi_heads
        return heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes))

    def embed(self, images: ImageList, maps: Maps, boxes: list[Tensor], descriptor: Descriptor) -> Tensor:
        features = self.roi_features(images, maps, boxes)
        if descriptor == "similarity":
            assert self.similarity
            features = self.similarity(features)
        return F.normalize(features.float(), dim=1)

    @torch.no_grad()
    def detections_of(self, images: ImageList, maps: Maps, proposals: list[Tensor], true: list[Tensor]) -> list[Tensor]:
        """The box that the regression branch gives each true object, from the proposal that fits it best."""
        heads, starts = self.rcnn.roi_heads, []
        for proposed, boxes in zip(proposals, true, strict=True):
            overlap, best = box_iou(boxes, proposed.float()).max(1)
            # As in Mask R-CNN's own training, a true box stands in where nothing is proposed yet.
            starts.append(torch.where(overlap[:, None] >= 0.5, proposed[best], boxes))
        shifts = heads.box_predictor(self.roi_features(images, maps, starts))[1][:, 4:].float()
        return list(heads.box_coder.decode_single(shifts, torch.cat(starts)).split([len(boxes) for boxes in true]))


def from_torchvision(path: Path) -> MaskRcnn:
    """From the state dict of a `maskrcnn_resnet50_fpn`, such as the one trained on COCO."""
    tensors = load_file(path)
    if (scorer := tensors.get("roi_heads.box_predictor.cls_score.weight")) is None:
        raise InputError(f"{path}: holds neither synthgen's weights nor those of torchvision's Mask R-CNN")
    model = MaskRcnn(DetectorConfig(architecture="mask-rcnn"), len(scorer))
    checkpoints.restore(model.rcnn, tensors, path)
    for module in model.modules():
        if isinstance(module, FrozenBatchNorm2d):
            module.eps = 0.0  # as torchvision sets it for its COCO weights
    return model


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


class RcnnView(View):
    model: MaskRcnn
    threshold = 0.5

    @cached_property
    @torch.inference_mode()
    def _maps(self) -> tuple[ImageList, Maps]:
        with autocast():
            return self.model.maps(torch.from_numpy(self.pixels).to(device())[None])

    @cached_property
    @torch.inference_mode()
    def _scored(self) -> tuple[Tensor, Tensor]:
        """Boxes and scores. The number of proposals grows with the area, so that nothing caps the count."""
        (images, maps), rpn, heads = self._maps, self.model.rcnn.rpn, self.model.rcnn.roi_heads
        rpn._post_nms_top_n["testing"] = wanted = self.pixels[..., 0].size // _PIXELS_PER_PROPOSAL + 50
        rpn._pre_nms_top_n["testing"] = 3 * wanted
        with autocast():
            proposals = rpn(images, maps)[0]
            logits, shifts = heads.box_predictor(self.model.roi_features(images, maps, proposals))
        boxes, scores, _ = heads.postprocess_detections(logits.float(), shifts.float(), proposals, images.image_sizes)
        kept = nms(boxes[0], scores[0], _MOST_OVERLAP)  # an object counts once, however many classes claim it
        return boxes[0][kept].cpu(), scores[0][kept].cpu()

    def glance(self, threshold: float) -> Detections:
        boxes, scores = self._scored
        kept = scores >= threshold
        return self._detections(boxes[kept], scores[kept], torch.ones(int(kept.sum()), PATCH, PATCH))

    def everything(self) -> Detections:
        boxes, scores = self._scored
        kept = scores >= self.threshold
        return self._detections(boxes[kept], scores[kept], self._masks(boxes[kept]))

    def inside(self, boxes: np.ndarray) -> Detections:
        local = torch.tensor(self.local(boxes), dtype=torch.float32)
        return self._detections(local, torch.ones(len(boxes)), self._masks(local))

    @torch.inference_mode()
    def embed(self, found: Detections, descriptor: Descriptor) -> Detections:
        boxes = torch.tensor(self.local(found.boxes), dtype=torch.float32, device=device())
        with autocast():
            return replace(found, embeddings=self.model.embed(*self._maps, [boxes], descriptor).cpu().numpy())

    @torch.inference_mode()
    def _masks(self, boxes: Tensor) -> Tensor:
        """(N, PATCH, PATCH) logits over the boxes' wider windows."""
        (images, maps), heads = self._maps, self.model.rcnn.roi_heads
        parts = []
        for part in boxes.to(device()).split(256):
            with autocast():
                classes = heads.box_predictor(self.model.roi_features(images, maps, [part]))[0][:, 1:].argmax(1) + 1
                masks = heads.mask_predictor(heads.mask_head(heads.mask_roi_pool(maps, [part], images.image_sizes)))
            parts.append(masks.take_along_dim(classes[:, None, None, None], 1).float().cpu())
        logits = torch.cat(parts)
        margin = round(logits.shape[2] * (PATCH_REACH - 1) / 2)
        return F.interpolate(F.pad(logits, (margin,) * 4, value=-4), (PATCH, PATCH), mode="bilinear")[:, 0]

    def _detections(self, boxes: Tensor, scores: Tensor, masks: Tensor) -> Detections:
        corners, zeros = boxes.numpy(), np.zeros(len(boxes), int)
        centers, unset = (corners[:, :2] + corners[:, 2:]) / 2, np.zeros((len(boxes), 0))
        return Detections(centers, corners, scores.numpy(), zeros, zeros, masks.numpy(), unset).moved(
            1 / self.scale, self.origin
        )
