import numpy as np
from pictures import swapped_profile
from PIL import Image

import training
from synthgen.common.reading import read_pixels, read_rgb


def test_a_fit_and_its_edits_keep_the_photos_values_and_profile(cli, table, tmp_path):
    Image.fromarray(table.image).save("phone.png", icc_profile=swapped_profile())
    scene = training.fit("phone.png", {"disc": table.discs[:1]}, "average")
    scene.save("fit")
    cli("repeats", "edit", "fit", "--instances", 0, "--move", "3,0", "--out", "moved.png", "--save", "again")

    for name in ("moved.png", "again/photo.png"):
        with Image.open(name) as written:
            assert written.info["icc_profile"] == swapped_profile()
            assert (np.asarray(written) == table.image).all(2).mean() > 0.95
    assert np.array_equal(training.load_scene("fit").render(), scene.render())
    # The discs are stored red, so every picture of them must show blue.
    for name in ("moved.png", "again/reconstruction.png"):
        red, _, blue = read_rgb(tmp_path / name)[(table.labels > 0) & (table.labels <= 12)].mean(0)
        assert blue > 2 * red
    red, _, blue, _ = read_pixels(tmp_path / "again/prototypes/1.png")[32, 32].tolist()
    assert blue > 2 * red
