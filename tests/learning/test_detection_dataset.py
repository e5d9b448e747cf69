import pickle

import numpy as np
import pytest
import torch
from pictures import cut_folder
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign, masks_to_boxes
from torchvision.transforms import v2

import training
from synthgen import Dataset, Generator, InputError, load_recipe

SMALL = load_recipe(overrides=["size=64", "layout.count=[0, 4]", "objects.scale=[0.2, 0.35]"])


def test_targets_are_the_shards_labels(shards):
    data, sample = training.DetectionDataset(shards), Dataset(shards)[3]
    image, target = data[3]
    assert (image.permute(1, 2, 0).numpy() * 255).round().tolist() == sample.image.tolist() and len(data) == 24
    assert [data.classes[label] for label in target["labels"]] == sample.objects["shape"]
    assert target["boxes"].tolist() == [[x, y, x + w, y + h] for x, y, w, h in sample.objects["bbox"]]
    assert (sample.labels == (target["masks"].numpy().T @ np.arange(1, len(sample) + 1)).T).all()
    clear = training.DetectionDataset(shards, masks=False, min_visibility=1)[3][1]
    assert len(clear["boxes"]) == sample.objects["visibility"].count(1) < len(sample) and "masks" not in clear


def test_ranks_and_workers_see_each_rendered_sample_once_and_new_ones_each_epoch():
    data, seen = training.DetectionDataset(Generator(SMALL), length=8), []
    options = {"num_workers": 2, "persistent_workers": True, "collate_fn": training.collate}
    loaders = [DataLoader(data, 2, sampler=DistributedSampler(data, 2, rank), **options) for rank in (0, 1)]
    for epoch in (0, 1):
        data.set_epoch(epoch)
        seen += [item for loader in loaders for batch in loader for item in zip(*batch, strict=True)]
    assert sorted(target["image_id"] for _, target in seen) == list(range(16))
    image, target = seen[-1]
    assert (image.permute(1, 2, 0).numpy() * 255).round().tolist() == Generator(SMALL)[
        target["image_id"]
    ].image.tolist()
    assert pickle.loads(pickle.dumps(data))[0][1]["image_id"] == 8  # as spawned workers get it
    with pytest.raises(InputError, match="length"):
        training.DetectionDataset(Generator(SMALL))


def test_the_classes_of_a_generator_are_the_users_kinds_in_every_split(tmp_path):
    folder = cut_folder(tmp_path, {"nut": ((9, 9, 9), 40, 3), "bolt": ((9, 9, 9), 80, 1)})
    for split in ("train", "val"):
        data = training.DetectionDataset(Generator("detection", split, objects=folder), length=1)
        assert data.classes == ["background", "bolt", "nut"]


@pytest.mark.parametrize("library", ["albumentations", "torchvision"])
def test_boxes_and_masks_follow_an_augmented_image(shards, monkeypatch, library):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations

    if library == "torchvision":
        options = {"transforms": v2.Compose([v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)])}
    else:
        options = {"augment": albumentations.Compose([albumentations.Rotate((180, 180), p=1)])}
    (image, target), (turned, after) = (training.DetectionDataset(shards, **given)[0] for given in ({}, options))
    assert (turned - image.flip(1, 2)).abs().max() < 0.02 and (after["masks"] == target["masks"].flip(1, 2)).all()
    assert (masks_to_boxes(after["masks"]) + torch.tensor([0, 0, 1, 1])).tolist() == after["boxes"].tolist()


def test_a_torchvision_detector_learns_from_it():
    torch.manual_seed(0)
    data = training.DetectionDataset(Generator(SMALL), length=6)
    ((images, targets),) = DataLoader(data, 6, collate_fn=training.collate)
    assert 0 in [len(target["boxes"]) for target in targets]
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU())
    backbone.out_channels = 8
    small = {
        "rpn_anchor_generator": AnchorGenerator(((16,),), ((1.0,),)),
        "box_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
        "mask_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
        "box_batch_size_per_image": 8,
    }
    model = MaskRCNN(backbone, len(data.classes), min_size=64, **small)
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(12):
        loss = sum(model(images, targets).values())
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0]
