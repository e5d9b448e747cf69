import numpy as np
import pytest
import safetensors.torch
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

import training
from synthgen import InputError
from training.config import load_config
from training.detecting import rcnn_view
from training.detecting.rcnn_view import RcnnView
from training.networks.loading import load_detector
from training.networks.maskrcnn import MaskRcnn


def test_the_similarity_head_learns_on_the_regressed_box_of_the_best_proposal():
    model = MaskRcnn(load_config("paper").detector)
    regression = model.rcnn.roi_heads.box_predictor.bbox_pred
    with torch.no_grad():
        regression.weight.zero_()
        regression.bias.copy_(torch.tensor([0, 0, 0, 0, 1, 0, 0, 0]))  # a tenth of the width to the right
    true = [torch.tensor([[10.0, 10, 30, 30], [40, 40, 50, 60]]), torch.zeros(0, 4)]
    proposals = [torch.tensor([[0.0, 0, 30, 30], [11, 12, 31, 32]])] * 2
    first, second = model.detections_of(*model.maps(torch.zeros(2, 64, 64, 3)), proposals, true)
    torch.testing.assert_close(first, torch.tensor([[13.0, 12, 33, 32], [41, 40, 51, 60]]))
    assert not len(second)


def test_mask_rcnn_finds_more_than_a_hundred():
    torch.manual_seed(0)
    model = MaskRcnn(load_config("paper").detector).eval()
    noise = np.random.default_rng(0).integers(256, size=(384, 384, 3), dtype=np.uint8)
    model.initialize(torch.from_numpy(noise[None, :64, :64]))
    assert len(RcnnView(model, noise, 1, (0, 0, *noise.shape[1::-1])).proposals(0.05)) > 100


def test_a_torchvision_checkpoint_detects_as_it_does_in_torchvision(table, tmp_path, monkeypatch):
    monkeypatch.setattr(rcnn_view, "autocast", torch.no_grad)  # float32, as torchvision runs
    torch.manual_seed(0)
    image = table.image[:96, :96]
    options = {
        "min_size": 96,
        "box_detections_per_img": 1,
        "rpn_post_nms_top_n_test": 96,
        "rpn_pre_nms_top_n_test": 288,
    }
    stock = maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=5, **options)
    pixels = torch.from_numpy(image).permute(2, 0, 1) / 255
    with torch.no_grad():
        for _ in range(30):  # untrained batch norm lets the features grow without bound
            stock.backbone.body(stock.transform.normalize(pixels)[None])
        # Each class has a mask of its own, and only class 3's is solid.
        stock.roi_heads.box_predictor.cls_score.bias[3] = 3
        stock.roi_heads.mask_predictor.mask_fcn_logits.bias[:] = torch.tensor([-99, -99, -99, 99, -99])
        [expected] = stock.eval()([pixels])
    path = tmp_path / "stock.safetensors"
    safetensors.torch.save_file(stock.state_dict(), path)

    best = RcnnView(load_detector(path), image, 1, (0, 0, *image.shape[1::-1])).proposals(0.5)[:1]
    assert best.boxes == pytest.approx(expected["boxes"].numpy(), abs=0.5)
    assert best.scores == pytest.approx(expected["scores"].numpy(), abs=0.01)
    assert (best.masks > 0).mean() > 0.5
    assert training.count(image[:48, :48], [[5, 5, 45, 45]], weights=path).candidates.found.embeddings.shape[1] == 1024
    with pytest.raises(InputError, match="classification features only"):
        training.count(image, weights=path, descriptor="similarity")


def test_other_foreign_weights_are_refused(table, tmp_path):
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="safetensors: holds neither"):
        training.count(table.image, weights=tmp_path / "other.safetensors")
