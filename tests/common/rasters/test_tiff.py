import numpy as np
import pytest
import tifffile

from synthgen import InputError
from synthgen.common.reading import read_raster, read_rgb

STACK = np.random.default_rng(0).integers(0, 4096, (3, 2, 20, 24), np.uint16)  # ZCYX
RGB = np.random.default_rng(1).integers(0, 256, (32, 48, 3), np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def values(path, channel=None, z=None):
    return read_raster(path, channel, z).values.squeeze()


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True}),
        ("ZCYX", {"ome": True, "compression": "zlib"}),
        ("CZYX", {"ome": True}),
        ("CZYX", {}),
        ("ZYXC", {"planarconfig": "contig"}),
    ],
)
def test_channel_and_z_follow_the_named_axes(path, axes, options):
    stored = STACK.transpose(["ZCYX".index(code) for code in axes])
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **options)
    assert np.array_equal(values(path, 1, 2), STACK[2, 1])
    assert np.array_equal(values(path, 0, "max"), STACK[:, 0].max(0))
    with pytest.raises(InputError, match=r"3 Z planes.*choose with z max or 0\.\.2"):
        values(path, 1)
    with pytest.raises(InputError, match=r"2 channels.*choose with channel 0\.\.1"):
        values(path, z="max")
    with pytest.raises(InputError, match="channel 2 is not among its channels"):
        values(path, 2, 0)
    with pytest.raises(InputError, match="z 3 is not among its Z planes"):
        values(path, 0, 3)


@pytest.mark.parametrize("contiguous", [True, False])
def test_plain_pages_are_chosen_by_number_or_as_z(path, contiguous):
    with tifffile.TiffWriter(path) as tiff:
        for page in STACK[:, 0]:
            tiff.write(page, contiguous=contiguous)
    with pytest.raises(InputError, match=r"3 pages or channels; choose with channel 0\.\.2"):
        values(path)
    assert np.array_equal(values(path, 2), STACK[2, 0])
    assert np.array_equal(values(path, z="max"), STACK[:, 0].max(0))


def test_time_is_never_taken_for_channels_or_depth(path):
    tifffile.imwrite(path, STACK, imagej=True, metadata={"axes": "TCYX"})
    for z in (None, "max"):
        with pytest.raises(InputError, match="3 time points"):
            values(path, 1, z)


def test_a_stack_of_rgb_planes_is_projected_in_colour(path):
    tifffile.imwrite(path, np.stack([RGB, RGB[::-1]]), imagej=True, metadata={"axes": "ZYXS"})
    assert np.array_equal(read_rgb(path, z="max"), np.maximum(RGB, RGB[::-1]))
    assert np.array_equal(values(path, 1, 0), RGB[..., 1])


def test_only_the_chosen_page_is_decoded(path):
    tifffile.imwrite(path, STACK, ome=True, compression="zlib", metadata={"axes": "ZCYX"})
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(40))
    assert np.array_equal(values(path, 1, 0), STACK[0, 1])
    with pytest.raises(InputError, match="cannot be read"):
        values(path, 0, 0)


def test_a_stack_that_lost_its_later_pages_is_refused(path):
    with tifffile.TiffWriter(path) as tiff:
        for page in STACK[:, 0]:
            tiff.write(page, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        second = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:second])
    with pytest.raises(InputError, match="pages are missing"):
        values(path)


@pytest.mark.parametrize("subifds", [None, 1])
def test_an_overview_is_not_a_page(path, subifds):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB, subifds=subifds, metadata=None)
        tiff.write(RGB[::2, ::2], subfiletype=1, metadata=None)
    assert np.array_equal(read_rgb(path), RGB)


def test_a_validity_mask_is_not_a_page_and_hides_what_it_masks(path):
    valid = np.ones(GREY.shape, bool)
    valid[:, :10] = False
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB, metadata=None)
        tiff.write(valid, subfiletype=4, photometric="mask", metadata=None)
    shown = read_rgb(path)
    assert np.array_equal(shown[valid], RGB[valid])
    assert np.abs(shown[~valid] - np.median(RGB[valid], axis=0)).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "text"),
    [("uint16", "65535"), ("uint16", "0"), ("int16", "-32768"), ("float32", "-3.402823e+38"), ("float64", "nan")],
)
def test_no_data_leaves_the_tones_alone(path, dtype, text):
    clean = (1000 + 4 * np.add.outer(np.arange(32), np.arange(48) % 24)).astype(dtype)
    tifffile.imwrite(path, clean)
    expected = read_rgb(path)
    clean[8:20, 30:] = np.finfo(dtype).min if "e" in text else float(text)
    tifffile.imwrite(path, clean, extratags=[("GDAL_NODATA", "s", 0, text)])
    shown = read_rgb(path)
    assert np.array_equal(shown[:, :30], expected[:, :30]) and np.ptp(shown) == 255
    assert np.abs(shown[8:20, 30:] - np.median(expected)).max() < 8


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize("extra", [1, 2])
def test_extra_bands_are_not_transparency(path, planarconfig, extra):
    bands = np.dstack([RGB, *[GREY[::-1]] * extra])
    stored = bands if planarconfig == "contig" else np.moveaxis(bands, 2, 0)
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=planarconfig, extrasamples=[0] * extra)
    assert np.array_equal(read_rgb(path), RGB)
    assert np.array_equal(values(path, 3), GREY[::-1])


def test_bands_take_the_colours_that_gdal_names(path):
    items = "".join(
        f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{color}</Item>'
        for band, color in enumerate(["Blue", "Green", "Red"])
    )
    tag = "GDAL_METADATA", "s", 0, f"<GDALMetadata>{items}</GDALMetadata>"
    stored = np.dstack([RGB[..., ::-1], GREY])
    tifffile.imwrite(path, stored, photometric="minisblack", planarconfig="contig", extratags=[tag])
    assert np.array_equal(read_rgb(path), RGB)


@pytest.mark.parametrize(
    ("stored", "expected", "bits"),
    [
        (GREY > 127, 255 * (GREY <= 127), None),
        (GREY // 16, 255 - GREY // 16 * 17, 4),
        (GREY, 255 - GREY, None),
        (GREY * np.uint16(257), 255 - GREY, None),
    ],
    ids=["1", "4", "8", "16"],
)
def test_white_is_zero_at_any_depth(path, stored, expected, bits):
    try:
        tifffile.imwrite(path, stored, photometric="miniswhite", bitspersample=bits)
    except NotImplementedError:
        pytest.skip("this imagecodecs cannot write the test's input")
    assert np.array_equal(read_rgb(path)[..., 0], expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_palette_at_any_depth(path, dtype):
    entries = np.iinfo(dtype).max + 1
    palette = np.random.default_rng(2).integers(0, 256, (entries, 3), np.uint16)
    indices = np.random.default_rng(3).integers(0, entries, (20, 24), dtype)
    tifffile.imwrite(path, indices, photometric="palette", colormap=palette.T * 257)
    assert np.array_equal(read_rgb(path), palette[indices])


def test_premultiplied_alpha(path):
    tifffile.imwrite(path, np.full((8, 8, 4), (100, 0, 0, 128), np.uint8), extrasamples=["assocalpha"])
    assert np.abs(read_rgb(path)[0, 0] - np.array([227, 127, 127])).max() <= 1


def test_jpeg_compression(path, table):
    tifffile.imwrite(path, table.image, compression="jpeg", tile=(64, 64))
    assert np.abs(read_rgb(path).astype(int) - table.image).mean() < 3
