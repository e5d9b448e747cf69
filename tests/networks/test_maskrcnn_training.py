"""Mask R-CNN through the same commands and calls as the default detector."""

import numpy as np
import pytest
import torch

import training
from training.networks import checkpoints

SMALL = (
    "architecture=mask-rcnn",
    "crop=64",
    "object_size=12",
    "schedule.optimizer=sgd",
    "schedule.batch=4",
    "schedule.steps=2",
)


def with_verdict(path, logit):
    """Two steps teach it nothing, so a copy's last layers are told that every proposal is a solid object, or none."""
    tensors, header = checkpoints.load(path, "detector")
    tensors["rcnn.roi_heads.box_predictor.cls_score.bias"] += torch.tensor([0, logit])
    tensors["rcnn.roi_heads.mask_predictor.mask_fcn_logits.bias"] += 10
    copy = path.with_name(f"{logit}.safetensors")
    checkpoints.save(copy, "detector", tensors, header)
    return copy


@pytest.mark.parametrize(("boxes", "descriptor"), [("labelled", "similarity"), ("detected", "classification")])
def test_it_trains_and_then_counts_what_its_heads_say(cli, shards, table, tmp_path, boxes, descriptor):
    options = [f"--set=detector.{setting}" for setting in (*SMALL, f"embedded_boxes={boxes}")]
    cli("repeats", "train", "detector", "--data", shards, *options, "--out", "run")
    path = tmp_path / "run" / "detector.safetensors"
    first_step = checkpoints.read_header(path)["curve"][0]
    assert set(first_step) == {"step", "class", "box", "mask", "similarity"} and min(first_step.values()) > 0

    nothing, found = (
        training.count(
            table.image[:48, :60], [[5, 5, 45, 45]], weights=with_verdict(path, logit), descriptor=descriptor
        )
        for logit in (-20, 20)
    )
    assert nothing.total == 0
    assert found.counts == {"object": found.total} and found.total > 1 and found.scores.min() > 0.99
    assert np.unique(found.labels[found.labels > 0]).tolist() == list(range(1, found.total + 1))
