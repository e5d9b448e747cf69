import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from pictures import coco_folder

from synthgen import Dataset
from training.config import load_config
from training.evaluation.job import WholeJob
from training.learning import loop
from training.learning.stream import Stream
from training.networks import checkpoints


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


DETECTOR = settings("detector.crop=64", "detector.schedule.batch=2", "detector.schedule.steps=4")
DECODER = settings("decoder.input_size=64", "decoder.schedule.batch=2", "decoder.schedule.steps=4", "decoder.bank=4")
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"


def weights(path):
    return safetensors.torch.load_file(path)


@pytest.mark.parametrize("world", [1, 2, 4])  # the last has more ranks than shards
def test_ranks_share_each_epoch_exactly_and_epochs_differ(shards, world):
    stream = Stream([Dataset(shards)], seed=0)
    seen = [
        stream.locate(at)[1]
        for step in range(12)
        for rank in range(world)
        for at in loop.positions(step, 4, rank, world)
    ]
    assert sorted(seen[:24]) == sorted(seen[24:]) == list(range(24)) and seen[:24] != seen[24:]


@pytest.fixture
def ctrl_c_at(monkeypatch):
    """Sends this process SIGINT in the middle of the given step, once. Returns the steps that are taken."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    advance, taken = loop._Trainer.advance, []

    def arm(step):
        def interrupted(self, batch):
            taken.append(self.step)
            if taken == list(range(step + 1)):
                signal.raise_signal(signal.SIGINT)
            advance(self, batch)

        monkeypatch.setattr(loop._Trainer, "advance", interrupted)
        return taken

    yield arm
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(("kind", "small"), [("detector", DETECTOR), ("decoder", DECODER)])
def test_ctrl_c_loses_no_step_and_resumes_to_the_same_weights(cli, refused, shards, tmp_path, ctrl_c_at, kind, small):
    command = "repeats", "train", kind, "--data", shards, *small, "--out"
    cli(*command, "whole")
    taken = ctrl_c_at(1)
    cli(*command, "cut", status=130)
    assert "schedule.rate" in refused(*command, "cut", "--set", f"{kind}.schedule.rate=0.5")
    cli(*command, "cut")
    assert taken == [0, 1, 2, 3]
    cut, whole = (weights(tmp_path / run / f"{kind}.safetensors") for run in ("cut", "whole"))
    torch.testing.assert_close(cut, whole, atol=0, rtol=0)
    assert [path.name for path in (tmp_path / "cut").glob("*.safetensors")] == [f"{kind}.safetensors"]


def test_a_run_that_version_0_1_0_left_unfinished_goes_on(cli, shards, tmp_path, ctrl_c_at):
    command = "repeats", "train", "detector", "--data", shards, *DETECTOR, "--out", "run"
    taken = ctrl_c_at(1)
    cli(*command, status=130)
    state = tmp_path / "run" / "detector.state.safetensors"
    tensors, header = checkpoints.load(state, "training state")
    released = weights(Path(__file__).parents[1] / "released" / "detector-0.1.0.safetensors")
    layers = {name: tensor for name, tensor in tensors.items() if name.partition("/")[2] in released}
    assert 0 < len(layers) < sum(name.startswith(("model/", "average/")) for name in tensors)
    checkpoints.save(state, "training state", layers, header)
    cli(*command)
    finished = weights(tmp_path / "run" / "detector.safetensors")
    assert taken == [0, 1, 2, 3] and finished.keys() > released.keys()
    torch.testing.assert_close(finished["out.weight"].float(), tensors["model/out.weight"], atol=0.01, rtol=0)


def test_old_weights_stand_until_the_new_ones_are_finished(cli, refused, shards, tmp_path, ctrl_c_at):
    path = tmp_path / "run" / "detector.safetensors"
    path.parent.mkdir()
    old = shutil.copy(checkpoints.locate(None, "detector"), path).read_bytes()
    command = "repeats", "train", "detector", "--data", shards, *DETECTOR, "--out", "run", "--overwrite"
    assert "typo: no such file" in refused(*command, "--weights", "typo")
    taken = ctrl_c_at(1)
    cli(*command, status=130)
    assert path.read_bytes() == old
    cli(*command)
    assert taken == [0, 1, 2, 3] and checkpoints.read_header(path)["step"] == 4


RANK = """
import json, os, sys
from training.learning import loop, stream
from training import run

locate, advance = stream.Stream.locate, loop._Trainer.advance
log = open(f"{sys.argv[1]}/rank{os.environ['RANK']}.log", "a", buffering=1)
stop_at = int(sys.argv[2])

def logged_locate(self, position):
    print(json.dumps({"position": position}), file=log)
    return locate(self, position)

def logged_advance(self, batch):
    loss = advance(self, batch)
    print(json.dumps({"step": self.step, "sum": sum(w.sum().item() for w in self.weights)}), file=log)
    if self.step == stop_at:
        loop.distributed.barrier()
        os._exit(0)
    return loss

stream.Stream.locate, loop._Trainer.advance, loop._SAVE_SECONDS = logged_locate, logged_advance, 0
del sys.argv[1:3]
run.main()
"""


def test_two_ranks_take_turns_stay_equal_and_resume(cli, tmp_path):
    cli("synthgen", "inshape", "--n", 4, "--size", 96, "--out", "one-shard")
    (tmp_path / "rank.py").write_text(RANK)
    for stop_at in ("3", "-1"):
        train = ["train", "detector", "--data", "one-shard", "--weights", "shipped", "--out", "run", *DETECTOR]
        subprocess.run([*TORCHRUN, "rank.py", tmp_path, stop_at, *train], check=True)
    logs = [list(map(json.loads, (tmp_path / f"rank{rank}.log").read_text().splitlines())) for rank in (0, 1)]
    # The third step was never saved, so it alone is taken twice.
    positions = [[line["position"] for line in log if "position" in line] for log in logs]
    assert positions == [[0, 2, 4, 4, 6], [1, 3, 5, 5, 7]]
    first, second = ([line for line in log if "sum" in line] for log in logs)
    assert first == second and len({line["sum"] for line in first}) == 4
    assert checkpoints.read_header(tmp_path / "run" / "detector.safetensors")["step"] == 4


def test_a_dinov3_backbone_from_a_local_file(cli, refused, shards, tmp_path):
    name = "vit_small_patch16_dinov3"
    safetensors.torch.save_file(timm.create_model(name, num_classes=0).state_dict(), tmp_path / "own.safetensors")
    command = "repeats", "train", "decoder", "--data", shards, *DECODER, "--set", "decoder.block=12", "--set"
    assert "NAME=FILE" in refused(*command, f"decoder.backbone={name}.unknown")
    cli(*command, f"decoder.backbone={name}={tmp_path / 'own.safetensors'}", "--out", "run")
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "run" / "decoder.safetensors").values())


def test_the_paper_preset_gives_its_estimate_before_it_asks_for_a_backbone(cli, tmp_path):
    missing = "decoder.backbone=vit_small_patch16_dinov3=missing.safetensors"
    small = settings("detector.crop=64", "decoder.input_size=64", "crops.steps=[1,1,1]", "crops.batch=1", missing)
    estimate, refusal = cli("repeats", "--preset", "paper", *small, status=1).err.splitlines()
    # Millions of samples take hours on any machine, and three do not.
    pattern = r"Estimated time on \w+: train detector [\d,.]+ h; train decoder [\d,.]+ h; one fit by crops \d+ min"
    assert re.fullmatch(pattern, estimate)
    assert "missing.safetensors" in refusal and not any(tmp_path.iterdir())


def test_two_ranks_estimate_together(shards, tmp_path):
    small = settings("decoder.backbone=vit_small_patch16_dinov3=random", "decoder.block=1", "decoder.render_size=32")
    train = "train", "decoder", "--preset", "paper", "--data", shards, "--out", tmp_path, *DECODER, *small
    ranks = subprocess.run([*TORCHRUN, "-m", "training.run", *train], check=True, capture_output=True, text=True)
    assert ranks.stderr.count("Estimated time") == 1
    assert checkpoints.read_header(tmp_path / "decoder.safetensors")["step"] == 4


def test_a_run_stored_before_a_setting_existed_is_still_its_own(cli, shards, tmp_path):
    command = "repeats", "train", "detector", "--data", shards, *DETECTOR, "--weights", "shipped", "--out", "run"
    first, path = cli(*command).out, tmp_path / "run" / "detector.safetensors"
    tensors, header = checkpoints.load(path, "detector")
    del header["config"]["embedded_boxes"]
    checkpoints.save(path, "detector", tensors, header)
    assert cli(*command).out == first


def test_the_whole_job(cli, refused, shards, tmp_path):
    sizes = settings(
        *(f"job.{key}=4" for key in ("coco_repeat", "counter_mix")), "job.test_images=1", "job.fitted_images=1"
    )
    crops = settings("crops.steps=[1,1,1]", "crops.refine_steps=1")
    command = "repeats", "--inshape", shards, "--out", "run", *DETECTOR, *DECODER, *sizes, *crops
    assert "nowhere" in refused(*command, "--eval", "cells=nowhere") and not (tmp_path / "run").exists()
    cli(*command)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert [data["samples"] for data in metrics["data"].values()] == [24, 4, 4]
    assert [len(run["curve"]) for run in metrics["training"].values()] == [4, 4]
    assert metrics["count"]["coins"]["rows"][0]["true"] == 24 and len(metrics["fit"]) == 3
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.count('src="') == page.count('src="data:image/') >= 13 and "://" not in page
    assert "already exists" in refused(*command)


@pytest.mark.parametrize("has_test_split", [False, True])
def test_the_job_says_what_it_evaluates_on_when_given_shards_made_from_coco(cli, tmp_path, has_test_split):
    coco = coco_folder(tmp_path / "coco")
    for split in ["train", "test"] if has_test_split else ["train"]:
        cli("synthgen", "coco-repeat", "--coco", coco, "--n", 1, "--size", 96, "--split", split, "--out", "d")
    job = WholeJob(load_config(), tmp_path / "run", {}, [], print)
    name, (example,) = job._unseen("coco-repeat", Dataset(tmp_path / "d"), 1)
    shows_coco = set(example.truth.objects["shape"]) == {"leaf"}
    assert shows_coco == has_test_split == (name == "coco-repeat")
