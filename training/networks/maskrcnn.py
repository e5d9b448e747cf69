"""SIMCO's own detector: torchvision's Mask R-CNN ResNet50-FPN, with a similarity head on its RoI features."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d, box_iou

from synthgen.common.errors import InputError
from training.config import Descriptor, DetectorConfig
from training.networks import checkpoints
from training.networks.backbones import normalize, pretrained
from training.networks.detector import EMBEDDING

_PIXELS_PER_ROI = 512  # while training; a 512 px image then gets Mask R-CNN's usual 512
_ANCHORS = (16, 28), (32, 48), (64, 96), (128, 192), (256, 384)
MOST_OVERLAP = 0.4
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
            box_nms_thresh=MOST_OVERLAP,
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
