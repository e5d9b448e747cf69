"""Redraws docs/edits.jpg from scikit-image's photos."""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

import training
from synthgen.common.drawing import save_picture

coins = cv2.cvtColor(data.coins(), cv2.COLOR_GRAY2RGB)
scene = training.fit(coins)
x, y = scene.centers.T
top, third, bottom = (scene.ids[rows].tolist() for rows in (y < 90, (y > 160) & (y < 230), y > 230))
moved = scene.recolor((215, 170, 60), top).remove(bottom).move(0, 55, third[::2]).rotate(90, third[::2])

painted_on, first = coins.copy(), scene.centers[np.argmin(x + y)].round().astype(int).tolist()
cv2.drawMarker(painted_on, first, (200, 30, 40), cv2.MARKER_CROSS, 20, 5)
painted = scene.paint(painted_on, scene.ids.tolist())

# The face of the cat in scikit-image's photo, cut round.
face = data.chelsea()[20:300, 90:370]
replaced = scene.replace_with(np.dstack([face, cv2.circle(np.zeros((280, 280), np.uint8), (140, 140), 136, 255, -1)]))

tiles = [coins, *(each.edited_photo() for each in (moved, painted, replaced))]
tiles = [np.pad(tile, ((2, 2), (2, 2), (0, 0)), constant_values=255) for tile in tiles]
save_picture(Path(__file__).parents[1] / "docs" / "edits.jpg", np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]))
