"""How far `total` moves, with no exemplar, when a picture is mirrored, turned, enlarged or compressed.

python benchmarks/invariance.py PHOTO_FOLDER
"""

import statistics
import sys
from pathlib import Path

import cv2
import numpy as np

import training
from synthgen.common.reading import image_files, read_rgb

ranges = []
for path in image_files(Path(sys.argv[1])):
    photo = read_rgb(path)
    doubled = cv2.resize(photo, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    compressed = cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_COLOR)
    forms = photo, photo[:, ::-1], np.rot90(photo), doubled, compressed
    totals = [training.count(np.ascontiguousarray(form)).total for form in forms]
    ranges.append((max(totals) - min(totals)) / max(statistics.mean(totals), 1))
    print(path.name, totals, flush=True)
print(f"range over the mean total: mean {statistics.mean(ranges):.3f}, median {statistics.median(ranges):.3f}")
