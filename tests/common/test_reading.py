import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import srgb_profile, swapped_profile
from PIL import Image, ImageOps

from synthgen import InputError
from synthgen.common.drawing import save_picture
from synthgen.common.reading import image_files, read_photo, read_rgb, unread_picture_files


@pytest.fixture
def photo(table):
    pixels = table.image.copy()
    pixels[:2, :2], pixels[-2:, -2:] = 255, 0  # deep data is stretched between its extremes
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
    write = tifffile.imwrite if suffix == "tif" else imagecodecs.imwrite
    write(path := tmp_path / f"a.{suffix}", pixels.astype(np.uint16) * gain)
    assert (read_rgb(path) == np.atleast_3d(pixels)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_orientation_is_as_displayed(photo, tmp_path, orientation, suffix):
    picture = Image.fromarray(photo)
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"a.{suffix}", exif=picture.getexif())
    assert np.array_equal(read_rgb(path), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_read_upright(photo, tmp_path, orientation):
    picture = Image.fromarray(photo)
    picture.getexif()[274] = orientation
    encoded = pillow_heif.from_bytes("RGB", picture.size, picture.tobytes())
    encoded.save(tmp_path / "a.HEIC", quality=90, exif=picture.getexif().tobytes())
    assert image_files(tmp_path) == [tmp_path / "a.HEIC"]
    assert np.abs(read_rgb(tmp_path / "a.HEIC").astype(int) - ImageOps.exif_transpose(picture)).mean() < 3


@pytest.mark.parametrize(("format", "name"), [("TIFF", "a.jpg"), ("PNG", "a.tif"), ("PNG", "a.heic")])
def test_the_content_counts_and_not_the_suffix(photo, tmp_path, format, name):
    Image.fromarray(photo).save(tmp_path / name, format)
    assert np.array_equal(read_rgb(tmp_path / name), photo)


def test_a_frame_of_an_animation_must_be_chosen(tmp_path):
    first, second = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=[second])
    with pytest.raises(InputError, match="2 pages"):
        read_rgb(path)
    assert read_rgb(path, 1)[0, 0].tolist() == [0, 0, 255]


def test_pictures_in_other_formats_are_listed_apart(tmp_path):
    for name in ("a.png", "b.CR2", "c.czi", "notes.txt", ".d.czi", "._a.png"):
        (tmp_path / name).touch()
    assert [path.name for path in image_files(tmp_path)] == ["a.png"]
    assert [path.name for path in unread_picture_files(tmp_path)] == ["b.CR2", "c.czi"]


def test_a_raw_file_is_not_taken_for_its_thumbnail(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "a.NEF", "TIFF")
    with pytest.raises(InputError, match="raw file"):
        read_rgb(tmp_path / "a.NEF")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_a_profile_is_applied_or_kept(tmp_path, suffix):
    stored = np.full((16, 16, 3), (200, 60, 20), np.uint8)
    save_picture(path := tmp_path / f"a.{suffix}", stored, swapped_profile())
    assert np.abs(read_rgb(path).astype(int) - (20, 60, 200)).max() <= 2
    pixels, profile = read_photo(path)
    assert np.abs(pixels.astype(int) - stored).max() <= 2 and profile == swapped_profile()


@pytest.mark.parametrize("profile", [srgb_profile(), b"damaged"], ids=["sRGB", "damaged"])
def test_a_profile_that_says_nothing_changes_nothing(photo, tmp_path, profile):
    Image.fromarray(photo).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read_rgb(tmp_path / "a.png"), photo)


def test_a_picture_too_wide_for_its_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="do not fit"):
        save_picture(tmp_path / "a.webp", np.zeros((1, 20_000, 3), np.uint8))


@pytest.mark.parametrize("length", [4, 6, 9, 20])
def test_a_cut_tiff_header_is_named(photo, tmp_path, length):
    Image.fromarray(photo).save(path := tmp_path / "cut.tif")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut\.tif: cannot be read"):
        read_rgb(path)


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
