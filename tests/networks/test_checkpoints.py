import pytest
import torch
from PIL import Image

from synthgen import InputError
from training.networks import checkpoints


@pytest.mark.parametrize("kind", ["detector", "decoder", "own"])
def test_weights_with_zeroed_bytes_are_refused(tmp_path, kind):
    path = tmp_path / "w.safetensors"
    checkpoints.save(path, "own", {"w": torch.ones(1000), "step": torch.tensor(3)}, {})
    content = bytearray((path if kind == "own" else checkpoints.locate(None, kind)).read_bytes())
    path.write_bytes(content)
    checkpoints.load(path, kind)
    content[-2000:-1800] = bytes(200)
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"w\.safetensors: is damaged"):
        checkpoints.load(path, kind)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"config": {"novelty": 1}}, "novelty"), ({"config": None}, "settings"), ({"format_version": "x"}, "damaged")],
)
def test_a_header_that_cannot_be_used_gets_one_line(refused, tmp_path, change, message):
    tensors, header = checkpoints.load(checkpoints.locate(None, "detector"), "detector")
    checkpoints.save(tmp_path / "w.safetensors", "detector", tensors, header | change)
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    line = refused("repeats", "count", "a.png", "--weights", "w.safetensors")
    assert "w.safetensors" in line and message in line
