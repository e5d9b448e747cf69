import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from synthgen import InputError
from synthgen.common.reading import read_rgb


@pytest.fixture
def photo(table):
    pixels = table.image.copy()
    pixels[:4, :4] = 255  # deep data is scaled to its brightest
    return pixels


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        *((name, "RGB", 0) for name in ("a.png", "a.tif", "a.bmp")),
        *((name, "RGBA", 0) for name in ("a.png", "a.tif")),
        *((name, "P", 9) for name in ("a.png", "a.tif", "a.gif")),
        ("a.JPG", "RGB", 4),
        ("a.webp", "RGB", 4),
        ("a.jpg", "CMYK", 4),
        ("a.tif", "CMYK", 0),
    ],
)
def test_formats(photo, tmp_path, name, mode, tolerance):
    picture = Image.fromarray(photo)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(tmp_path / name)
    assert np.abs(read_rgb(tmp_path / name).astype(int) - photo).mean() <= tolerance


@pytest.mark.parametrize("gain", [16, 257])
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_and_sixteen_bits(photo, tmp_path, gain, grey, suffix):
    pixels = np.ascontiguousarray(photo[..., 1] if grey else photo)
    imagecodecs.imwrite(path := tmp_path / f"a.{suffix}", pixels.astype(np.uint16) * gain)
    assert (read_rgb(path) == np.atleast_3d(pixels)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_orientation_is_as_displayed(photo, tmp_path, orientation, suffix):
    picture = Image.fromarray(photo)
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"a.{suffix}", exif=picture.getexif())
    assert np.array_equal(read_rgb(path), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"imagej": True, "metadata": {"axes": "CYX"}}])
def test_a_stack_is_never_cut_to_its_first_plane(photo, tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", np.moveaxis(photo, 2, 0), **options)
    with pytest.raises(InputError, match=r"3 pages or channels.*--channel"):
        read_rgb(path)
    assert (read_rgb(path, 2) == photo[..., 2:]).all()
    with pytest.raises(InputError, match="--channel 3"):
        read_rgb(path, 3)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_cut_file_is_named(photo, tmp_path, suffix, share):
    Image.fromarray(photo).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix}: cannot be read"):
        read_rgb(path)


def test_an_oversized_picture_is_refused(tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="over the limit"):
        read_rgb(tmp_path / "a.png")
