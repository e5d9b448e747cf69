"""Building networks without disturbing the caller's random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Seed torch's global CPU generator, which layers draw their first weights from, and put it back afterwards."""
    pythons_own = random.getstate()  # a library that timm imports draws from it
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed the GPUs too
            yield
    finally:
        random.setstate(pythons_own)
