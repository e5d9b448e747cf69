"""Warm counting beside Mask R-CNN, and a 24-megapixel picture.

python benchmarks/counting.py PHOTO_FOLDER
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from measuring import REPEATS, measure, seeds
from torchvision.models.detection import maskrcnn_resnet50_fpn

import training
from synthgen.common.drawing import resize, save_picture
from synthgen.common.reading import image_files, read_rgb


def report(name, call, inputs):
    call(inputs[0])
    seconds = []
    for item in inputs:
        start = time.perf_counter()
        call(item)
        seconds.append(time.perf_counter() - start)
    print(f"| {name} | {len(inputs)} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


files = image_files(Path(sys.argv[1]))
photos = [resize(read_rgb(path), 576, 384) for path in files[:: max(len(files) // 20, 1)]]
peer = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2, min_size=384).eval()
print("| 384x576, warm | Photos | Median, s | Slowest, s |\n|---|---|---|---|")
report("`training.count`", lambda photo: training.count(photo).labels, photos)
with torch.inference_mode():
    tensors = [[torch.from_numpy(photo).permute(2, 0, 1) / 255] for photo in photos[:4]]
    report("Mask R-CNN R50-FPN, random weights, 100 masks", peer, tensors)

with tempfile.TemporaryDirectory() as folder:
    save_picture(path := Path(folder, "large.jpg"), seeds(125, 80))
    cost = measure(*REPEATS, "count", path, "--json", "--out", Path(folder, "out"))
    total = json.loads(cost.output)["total"]
    print(f"\n24 megapixels, 10,000 objects: counted {total} in {cost.seconds:.0f} s and {cost.megabytes:.0f} MB")
