import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from functools import partial

import psutil
import pytest
from PIL import Image

from synthgen import Dataset, Generator, load_recipe
from synthgen.common.files import sole_writer
from synthgen.shards import workers

SMALL = "--size", "64", "--shard-size", "5"
COMMAND = [sys.executable, "-m", "synthgen", "inshape", "--size", "64", "--shard-size", "20", "--n", "400"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def tars(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tar")}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    subprocess.run([*COMMAND, "--out", folder, "--workers", "1"], check=True)
    return tars(folder)


def test_a_folder_holds_what_is_promised(cli, tmp_path):
    cli("synthgen", "inshape", "--n", 7, *SMALL, "--workers", 1)
    folder = tmp_path / "datasets" / "inshape"
    assert {"manifest.json", "README.md", "preview.png", "train-000000.tar", "train-000001.tar"} <= set(
        path.name for path in folder.iterdir()
    )
    with tarfile.open(folder / "train-000001.tar") as tar:
        assert tar.getnames() == [f"train_00000000{n}.{kind}" for n in (5, 6) for kind in ("jpg", "mask.png", "json")]
    shard = json.loads((folder / "manifest.json").read_text())["splits"]["train"]["shards"][1]
    assert (shard["count"], shard["sha256"]) == (2, hashlib.sha256(tars(folder)[shard["name"]]).hexdigest())
    stored, fresh = Dataset(folder)[6], Generator(load_recipe(overrides=["size=64"]))[6]
    assert stored.objects == fresh.objects and (stored.labels == fresh.labels).all()


def test_a_larger_n_extends_and_a_smaller_deletes_nothing(cli, tmp_path):
    for out, n in (("grown", 7), ("grown", 13), ("grown", 3), ("direct", 13)):
        cli("synthgen", "inshape", "--n", n, "--out", out, *SMALL, "--workers", 1)
    assert tars(tmp_path / "grown") == tars(tmp_path / "direct") and len(Dataset(tmp_path / "grown")) == 13


def test_splits_stand_side_by_side(cli, tmp_path):
    for split in ("train", "test"):
        cli("synthgen", "inshape", "--n", 2, "--out", "d", "--split", split, *SMALL)
    assert Dataset(tmp_path / "d", "train")[0].objects != Dataset(tmp_path / "d", "test")[0].objects
    assert "4 samples" in cli("synthgen", "verify", "d").out


@pytest.mark.parametrize("other", [("--seed", 1), ("--set", "look.shadow=0"), ("--shard-size", 2)])
def test_other_settings_are_refused_unless_asked(cli, refused, tmp_path, other):
    command = "synthgen", "inshape", "--n", 4, "--out", "d", *SMALL, "--workers", 1
    cli(*command)
    before = tars(tmp_path / "d")
    assert str(other[1]).split("=")[0] in refused(*command, *other)
    assert tars(tmp_path / "d") == before
    cli(*command, *other, "--overwrite")
    assert tars(tmp_path / "d") != before


def test_a_split_cannot_take_the_name_that_hugging_face_reserves(refused):
    assert "--split 'all'" in refused("synthgen", "inshape", "--split", "all")


def test_every_objects_folder_is_used_and_other_sources_cannot_be_repeated(cli, refused, tmp_path):
    for name in ("nut", "bolt"):
        (tmp_path / name).mkdir()
        Image.new("RGBA", (20, 30), "red").save(tmp_path / name / f"{name}.png")
    cli("synthgen", "coco-repeat", "--objects", "nut", "--objects", "bolt", "--n", 10, *SMALL, "--out", "d")
    assert {shape for sample in Dataset(tmp_path / "d") for shape in sample.objects["shape"]} == {"nut", "bolt"}
    assert "--objects OBJECTS_DIR --objects OBJECTS_DIR2" in (tmp_path / "d" / "README.md").read_text()
    assert "--backgrounds: is given 2 times" in refused("synthgen", "inshape", *["--backgrounds", "nut"] * 2)


def test_windows_gets_no_more_workers_than_its_pools_take(monkeypatch):
    monkeypatch.setattr(workers, "_on_cores", lambda jobs, count: count)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert workers.run_jobs(range(200), 128, None) == 61


def test_a_second_writer_and_a_foreign_folder_are_refused(refused, tmp_path):
    with sole_writer(tmp_path / "d"):
        assert "another process" in refused("synthgen", "inshape", "--n", 1, "--out", "d")
    (tmp_path / "d" / "README.md").write_text("mine")
    assert "already holds files" in refused("synthgen", "inshape", "--n", 1, "--out", "d")
    assert (tmp_path / "d" / "README.md").read_text() == "mine"


@posix
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_no_worker_and_resumes_to_the_same_bytes(how, tmp_path, uninterrupted):
    command = [*COMMAND, "--out", tmp_path, "--workers", "2"]
    # A shell starts background jobs with SIGINT ignored, and a child would inherit that.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed_ctrl_c
    )
    wait_for(lambda: any(tmp_path.glob("*.tar")))
    children = psutil.Process(process.pid).children()
    (os.killpg if how == "SIGINT" else os.kill)(process.pid, getattr(signal, how))
    errors = process.communicate()[1]  # returns only once every worker has closed the pipe
    assert process.returncode != 0 and "Traceback" not in errors and len(children) >= 2
    assert tars(tmp_path).items() < uninterrupted.items()
    subprocess.run(command, check=True)
    assert tars(tmp_path) == uninterrupted and not list(tmp_path.glob(".*.partial"))


@posix
def test_a_full_disk_leaves_no_partial_shard(tmp_path, uninterrupted):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [*COMMAND, "--out", tmp_path, "--workers", "1"]
    failed = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1 and "train-000000.tar" in failed.stderr
    assert not tars(tmp_path)
    subprocess.run(command, check=True)
    assert tars(tmp_path) == uninterrupted


@posix
def test_a_dask_cluster_writes_the_same_bytes_though_a_worker_dies(tmp_path, uninterrupted):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        process = subprocess.Popen([*COMMAND, "--out", tmp_path, "--scheduler", cluster.scheduler_address])
        wait_for(lambda: any(tmp_path.glob("*.tar")))
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert len(tars(tmp_path)) < len(uninterrupted)
        assert process.wait(120) == 0
    assert tars(tmp_path) == uninterrupted and not list(tmp_path.glob(".*.partial"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is truncated"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"JFIF", b"JFIX", 1)), "is altered"),
    ],
)
def test_verify_finds_a_damaged_shard_and_the_same_command_mends_it(cli, refused, shards, tmp_path, damage, message):
    folder = shutil.copytree(shards, tmp_path / "d")
    damage(folder / "train-000001.tar")
    assert f"train-000001.tar: {message}" in refused("synthgen", "verify", "d")
    cli("synthgen", "inshape", "--n", 24, "--size", 160, "--out", "d")
    assert tars(folder) == tars(shards)


def test_verify_finds_labels_that_disagree_with_the_mask(refused, shards, tmp_path):
    folder = shutil.copytree(shards, tmp_path / "d")
    with tarfile.open(shards / "train-000000.tar") as old, tarfile.open(folder / "train-000000.tar", "w") as new:
        for member in old:
            content = old.extractfile(member).read()
            if member.name == "train_000000003.json":
                record = json.loads(content)
                record["objects"]["bbox"][2][0] += 1
                content = json.dumps(record).encode()
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))
    manifest, content = json.loads((folder / "manifest.json").read_text()), tars(folder)["train-000000.tar"]
    manifest["splits"]["train"]["shards"][0] |= {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert "train_000000003: object 2 has a bbox" in refused("synthgen", "verify", "d")


def test_preview_replaces_a_file_only_when_asked(cli, refused, shards, tmp_path):
    cli("synthgen", "preview", shards, "--out", "sheet.png")
    assert (tmp_path / "sheet.png").read_bytes() == (shards / "preview.png").read_bytes()
    assert "already exists" in refused("synthgen", "preview", shards, "--out", "sheet.png")
