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
_FEWEST_ROIS = 16
_ANCHORS = (16, 28), (32, 48), (64, 96), (128, 192), (256, 384)  # pixels, on each level of the pyramid
_ASPECTS = 0.5, 1, 2
_PROPOSED_OVERLAP = 0.5  # the IoU from which Mask R-CNN takes a proposal to be of an object
MOST_OVERLAP = 0.4  # IoU in non-maximum suppression: higher keeps objects that overlap, lower drops more duplicates
Maps = dict[str, Tensor]  # (B, 256, h, w) for each level of the pyramid


class MaskRcnn(nn.Module):
    """With `stock_classes`, it is laid out as torchvision's own checkpoints are, and has no similarity head.

    Pictures are (B, H, W, 3) uint8. Boxes are x0, y0, x1, y1 in pixels, in a list with one (N, 4) tensor a picture.
    """

    def __init__(self, config: DetectorConfig, stock_classes: int | None = None) -> None:
        super().__init__()
        self.config = config
        rois = max(config.crop**2 // _PIXELS_PER_ROI, _FEWEST_ROIS)
        self.rcnn = MaskRCNN(
            resnet_fpn_backbone(backbone_name="resnet50", weights=None),
            num_classes=stock_classes or 2,
            rpn_anchor_generator=None if stock_classes else AnchorGenerator(_ANCHORS, (_ASPECTS,) * len(_ANCHORS)),
            rpn_pre_nms_top_n_train=4 * rois,
            rpn_post_nms_top_n_train=4 * rois,
            box_batch_size_per_image=rois,
            box_detections_per_img=10**9,  # torchvision's 100 would cap the count
            box_nms_thresh=MOST_OVERLAP,
        )
        width = self.rcnn.roi_heads.box_head.fc7.out_features
        self.similarity = None if stock_classes else nn.Linear(width, EMBEDDING)
        self.rcnn.backbone.to(memory_format=torch.channels_last)

    def initialize(self, images: Tensor) -> None:
        """Prepare an untrained network: load its ResNet, and scale the pyramid's inputs to what `images` give."""
        body, pyramid = self.rcnn.backbone.body, self.rcnn.backbone.fpn
        body.load_state_dict(pretrained("resnet50.a1_in1k", num_classes=0).state_dict())
        with torch.no_grad():
            stages = body(normalize(images[:4])).values()
            for maps, (convolution,) in zip(stages, pyramid.inner_blocks, strict=True):
                convolution.weight /= 2 * maps.square().mean().sqrt()

    def maps(self, images: Tensor) -> tuple[ImageList, Maps]:
        """The pictures as torchvision's heads take them, and their feature pyramid."""
        pixels = normalize(images)
        count, _, height, width = pixels.shape
        return ImageList(pixels, [(height, width)] * count), self.rcnn.backbone(pixels)

    def roi_features(self, images: ImageList, maps: Maps, boxes: list[Tensor]) -> Tensor:
        """(all boxes, 1024) from the box head."""
        heads = self.rcnn.roi_heads
        return heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes))

    def embed(self, images: ImageList, maps: Maps, boxes: list[Tensor], descriptor: Descriptor) -> Tensor:
        """A row of unit length for each box: from the similarity head, or else the features that it reads."""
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
            starts.append(torch.where(overlap[:, None] >= _PROPOSED_OVERLAP, proposed[best], boxes))
        _, shifts = heads.box_predictor(self.roi_features(images, maps, starts))
        foreground = shifts[:, 4:].float()  # the first four are the background class's
        detected = heads.box_coder.decode_single(foreground, torch.cat(starts))
        return list(detected.split([len(boxes) for boxes in true]))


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
