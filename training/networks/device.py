"""Where and in what precision the networks run."""

import logging
import os
from functools import cache

import torch
from torch.nn import functional as F

from synthgen.common.errors import InputError

# Before this release, MPS lacks the gradient of `grid_sample`; before 2.10, `embedding_bag` too.
_FIRST_TORCH_FOR_MPS = "2.13"
_log = logging.getLogger(__name__)


@cache
def device() -> torch.device:
    """CUDA, else MPS, else the CPU, passing over any that would fail. The variable SYNTHGEN_DEVICE overrules."""
    if name := os.environ.get("SYNTHGEN_DEVICE"):
        return _named(name)
    if torch.cuda.is_available():
        candidate = _own_gpu()
    elif torch.backends.mps.is_available():
        candidate = torch.device("mps")
    else:
        return torch.device("cpu")
    if obstacle := _obstacle(candidate):
        _log.warning("Running on the CPU, not on %s: %s", candidate.type.upper(), obstacle)
        return torch.device("cpu")
    return candidate


def _own_gpu() -> torch.device:
    """Under torchrun, each process of a machine has its own."""
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def _named(name: str) -> torch.device:
    try:
        return torch.empty(0, device=_own_gpu() if name == "cuda" else name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which of them depends on the backend that is missing
        raise InputError(f"SYNTHGEN_DEVICE={name}: {_first_line(error)}") from None


def _obstacle(candidate: torch.device) -> str | None:
    """Why the networks cannot run on a device that torch calls available."""
    several_ranks = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if candidate.type == "mps":
        if torch.__version__ < _FIRST_TORCH_FOR_MPS:  # compared as versions, not as text
            return f"it needs torch {_FIRST_TORCH_FOR_MPS} or newer"
        if several_ranks:
            return "ranks cannot share gradients there"
    elif several_ranks:
        # All ranks must choose alike, so none may go by a trial of its own.
        ranks, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 0)), torch.cuda.device_count()
        return (
            f"each of the {ranks} ranks needs a GPU of its own, and this machine has {gpus}" if ranks > gpus else None
        )
    try:
        _try_out(candidate)
    except (RuntimeError, AssertionError) as error:  # such as a GPU too old for this build of torch, or a full one
        return _first_line(error)
    return None


def _try_out(candidate: torch.device) -> None:
    ones = torch.ones(1, 1, 4, 4, device=candidate)
    F.conv2d(ones, ones).item()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@cache
def fast_dtype() -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is far slower than float32."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=fast_dtype() == torch.bfloat16)
