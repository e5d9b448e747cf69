"""The order in which training sees samples: a pure function of the position, so resuming and ranks need no state."""

import bisect
from functools import lru_cache

import numpy as np

from synthgen.common import draws
from synthgen.common.errors import InputError
from synthgen.render.sample import Sample
from synthgen.shards.dataset import Dataset


class Stream:
    """Datasets take turns. Each gives every sample once an epoch, shuffled by shard and then within a shard."""

    def __init__(self, datasets: list[Dataset], seed: int) -> None:
        for dataset in datasets:
            if not len(dataset):
                raise InputError(f"{dataset.folder}: holds no samples; the command that made it resumes it")
        self.datasets, self.seed = datasets, seed

    def locate(self, position: int) -> tuple[Dataset, int]:
        turn, which = divmod(position, len(self.datasets))
        dataset = self.datasets[which]
        epoch, rank = divmod(turn, len(dataset))
        order, starts = _shard_order(dataset, self.seed, epoch)
        place = bisect.bisect_right(starts, rank) - 1
        shard = int(order[place])
        within = _permutation(dataset.shards[shard].count, self.seed, epoch, shard)
        return dataset, dataset.starts[shard] + int(within[rank - starts[place]])

    def __getitem__(self, position: int) -> Sample:
        dataset, index = self.locate(position)
        return dataset[index]


@lru_cache(32)
def _permutation(count: int, *key: int) -> np.ndarray:
    return draws.stream("order", *key).permutation(count)


@lru_cache(16)
def _shard_order(dataset: Dataset, seed: int, epoch: int) -> tuple[np.ndarray, list[int]]:
    order = _permutation(len(dataset.shards), seed, epoch)
    return order, [0, *np.cumsum(np.diff(dataset.starts)[order]).tolist()]
