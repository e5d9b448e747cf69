"""Draw the README's picture and the detector card's failures, from synthgen's samples and scikit-image's free photos.

python cards/pictures.py
"""

from pathlib import Path

from skimage import data

import training
from synthgen import Generator, load_recipe
from synthgen.common.drawing import outline_groups, save_picture, sheet

cards = Path(__file__).parent
shapes, mix = Generator("inshape")[0], Generator(load_recipe("counter-mix"))
coins = data.coins()[:, 10:313]
scene = training.fit(coins)
top, bottom = (scene.ids[rows].tolist() for rows in (scene.centers[:, 1] < 90, scene.centers[:, 1] > 230))
edited = scene.recolor((215, 170, 60), top).remove(bottom).edited_photo()
tiles = [outline_groups(shapes.image, shapes.labels, shapes.objects["group"]), mix[3].image]
save_picture(cards.parent / "docs" / "overview.jpg", sheet([*tiles, training.count(coins).overlay(), edited], 4, 300))

hard = data.brick(), data.immunohistochemistry(), data.hubble_deep_field()[:400, :400], data.moon()[:256, :256]
save_picture(cards / "detector-failures.jpg", sheet([training.count(photo).overlay() for photo in hard], 4, 300))
