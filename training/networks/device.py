"""Where and in what precision the networks run."""

import os
from functools import cache

import torch

from synthgen.common.errors import InputError


@cache
def device() -> torch.device:
    """CUDA, else MPS, else the CPU; the environment variable SYNTHGEN_DEVICE overrules."""
    if name := os.environ.get("SYNTHGEN_DEVICE"):
        try:
            return torch.empty(0, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"SYNTHGEN_DEVICE={name}: {str(error).splitlines()[0]}") from None
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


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
