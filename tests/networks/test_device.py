"""The choice of a device, on pretended machines."""

import pytest
import torch
from torch.torch_version import TorchVersion

from synthgen import InputError
from training.networks import device as devices

TWO_RANKS = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}


@pytest.fixture
def choose(monkeypatch):
    def choose(gpus=0, mps=False, version="2.13.0", kernels=True, environment=None):
        def try_out(candidate):
            if not kernels:
                raise RuntimeError("no kernel image is available\nand much advice")

        for name in ("SYNTHGEN_DEVICE", *TWO_RANKS):
            monkeypatch.delenv(name, raising=False)
        for name, value in (environment or {}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch, "__version__", TorchVersion(version))
        monkeypatch.setattr(devices, "_try_out", try_out)
        return str(devices.device.__wrapped__())

    return choose


@pytest.mark.parametrize(
    ("machine", "expected", "reason"),
    [
        ({}, "cpu", None),
        ({"gpus": 1, "mps": True}, "cuda:0", None),
        ({"gpus": 1, "kernels": False}, "cpu", "no kernel image is available"),
        ({"gpus": 2, "environment": TWO_RANKS}, "cuda:1", None),
        ({"gpus": 1, "environment": TWO_RANKS}, "cpu", "this machine has 1"),
        ({"gpus": 1, "environment": {"SYNTHGEN_DEVICE": "cpu"}}, "cpu", None),
        ({"mps": True}, "mps", None),
        ({"mps": True, "version": "2.9.1"}, "cpu", "torch 2.13 or newer"),
        ({"mps": True, "version": "2.12.1"}, "cpu", "torch 2.13 or newer"),
        ({"mps": True, "kernels": False}, "cpu", "no kernel image is available"),
        ({"mps": True, "environment": TWO_RANKS}, "cpu", "share gradients there"),
    ],
)
def test_a_device_that_would_fail_is_passed_over_and_the_reason_is_given(choose, caplog, machine, expected, reason):
    assert choose(**machine) == expected
    assert [message.endswith(reason) for message in caplog.messages] == ([True] if reason else [])


def test_the_trial_passes_on_a_device_that_computes_and_only_there():
    assert devices._obstacle(torch.device("cpu")) is None
    assert devices._obstacle(torch.device("meta"))


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "hpu"])
def test_a_named_device_that_is_not_there_gets_one_line(choose, name):
    with pytest.raises(InputError, match=rf"^SYNTHGEN_DEVICE={name}: [^\n]+$"):
        choose(environment={"SYNTHGEN_DEVICE": name})
