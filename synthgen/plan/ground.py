"""What lies on the ground plane while a scene is planned."""

import numpy as np

# One row a thing. `size` scales its kind's frame, `half` is its half width and height, and `angle` is in degrees.
# Things are drawn by rising `layer`: 0 is the top of a pile, and only those of one layer collide.
PLACED = np.dtype(
    [("kind", int), ("xy", float, 2), ("size", float, 2), ("half", float, 2), ("angle", float), ("layer", float)]
)
FLOOR, UNDERGROWTH, HOSTS, FOREGROUND = -9.0, -8.0, -7.0, 1.0  # the layers of scenery
