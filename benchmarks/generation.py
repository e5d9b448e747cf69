"""Whole commands beside vision-synth, 512 px and about 35 objects an image.

pip install --no-deps vision-synth==0.14.0.dev0
python benchmarks/generation.py [COCO_DIR]
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
from measuring import SYNTHGEN, measure

from synthgen import Dataset, Generator
from synthgen.shards.tars import ShardJob, write_shard

PEER = """
import sys, synth_datasets as peer
peer.generate_dataset(sys.argv[1], int(sys.argv[2]), seed=0, img_size=512, min_objects=35, max_objects=35,
                      min_size_ratio=0.05, max_size_ratio=0.2, overlap_iou=0.3, background=peer.TextureBackground())
"""
PEER_IMAGES = 1000


class Rendered(Generator):
    """Gives finished samples, so that only encoding and writing are left to time."""

    def __init__(self) -> None:
        super().__init__()
        self.finished = list(super().samples(range(50)))

    def samples(self, indices):
        return (self.finished[index % 50] for index in indices)


with tempfile.TemporaryDirectory() as scratch:
    out = Path(scratch)
    coco = ["--coco", sys.argv[1]] if sys.argv[1:] else []
    measure(*SYNTHGEN, "coco-repeat", *coco, "--n", 1, "--out", out / "warm")  # compiles, and indexes COCO
    peer = PEER_IMAGES / (cost := measure(sys.executable, "-c", PEER, out / "peer", PEER_IMAGES, cores=1)).seconds
    print("| Command | Cores | Images | Objects an image | Images/s | Over vision-synth | MB a process |")
    print("|---|---|---|---|---|---|---|")
    print(f"| vision-synth | 1 | {PEER_IMAGES} | 35 | {peer:.0f} | 1.0x | {cost.megabytes:.0f} |")
    for name, options, cores, images in (
        ("inshape", [], 1, 5000),
        ("inshape", [], 2, 50_000),
        ("coco-repeat", coco, 2, 5000),
    ):
        folder = out / f"{name}{cores}"
        cost = measure(*SYNTHGEN, name, *options, "--n", images, "--out", folder, cores=cores)
        rate, objects = images / cost.seconds, Dataset(folder).manifest.splits["train"].tally.objects / images
        speed = f"{rate:.0f} | {rate / peer:.1f}x"
        print(f"| `{name}` | {cores} | {images} | {objects:.0f} | {speed} | {cost.megabytes:.0f} |")
    cv2.setNumThreads(1)
    job, start = ShardJob(Rendered(), out, 0, 0, 1000), time.perf_counter()
    write_shard(job)
    rate = job.count / (time.perf_counter() - start)
    print(f"| encoding and writing alone | 1 | {job.count} | | {rate:.0f} | {rate / peer:.1f}x | |")
