"""Reading objects off Mask R-CNN."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import nms

from training.config import Descriptor
from training.detecting.detections import PATCH, PATCH_REACH, Detections
from training.detecting.view import View
from training.networks.device import autocast, device
from training.networks.maskrcnn import MOST_OVERLAP, Maps, MaskRcnn

_PIXELS_PER_PROPOSAL = 200


class RcnnView(View):
    model: MaskRcnn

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
        kept = nms(boxes[0], scores[0], MOST_OVERLAP)  # an object counts once, however many classes claim it
        return boxes[0][kept].cpu(), scores[0][kept].cpu()

    def proposals(self, least_score: float) -> Detections:
        boxes, scores = self._scored
        kept = scores >= least_score
        return self._detections(boxes[kept], scores[kept], self._masks(boxes[kept]))

    def inside(self, boxes: np.ndarray) -> Detections:
        local = torch.tensor(self.local(boxes), dtype=torch.float32)
        return self._detections(local, torch.ones(len(boxes)), self._masks(local))

    @torch.inference_mode()
    def describe(self, found: Detections, descriptor: Descriptor) -> Detections:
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
        corners = boxes.numpy()
        centers = (corners[:, :2] + corners[:, 2:]) / 2
        return Detections.of(centers, corners, scores.numpy(), masks.numpy()).moved(1 / self.scale, self.origin)
