import numpy as np

from synthgen import Dataset, Generator, load_recipe, write_dataset
from training.config import DecoderConfig, Schedule
from training.learning.decoder_training import _Crops


def test_pretraining_sees_uniform_backgrounds_first_and_then_both(tmp_path):
    plain = ["size=96", "look.shadow=0", *(f"camera.{key}=0" for key in ("noise", "vignette", "uneven_light"))]
    settings = [*plain, "layout.count=2", "objects.scale=0.1", 'background.kinds=["flat", "photo"]']
    write_dataset(Generator(load_recipe(overrides=settings)), tmp_path / "d", 12, workers=1)
    config = DecoderConfig(input_size=64, bank=12, uniform_share=0.5, schedule=Schedule(steps=2, batch=20))
    crops = _Crops(config, [Dataset(tmp_path / "d")])

    def uniform(key):
        pixels = crops.make(key).pixels
        return bool(np.median(np.abs(pixels - np.median(pixels, (0, 1)))) < 3)

    early, late = ({uniform(key) for key in crops.keys(share)["keys"]} for share in (range(20), range(20, 40)))
    assert early == {True} and late == {True, False}
