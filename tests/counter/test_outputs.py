import csv
import shutil
from pathlib import PureWindowsPath

import numpy as np
import pytest
import tifffile
from files import put, visible
from PIL import Image

import training
from synthgen.common.files import sole_writer
from training.common.gathering import relative_names

COMMAND = "repeats", "count", "photos", "--out", "r"


@pytest.fixture
def counted(table, tmp_path, monkeypatch):
    """Two photos in a subfolder, and the list of the pictures that the model is asked about."""
    (tmp_path / "photos" / "day1").mkdir(parents=True)
    for name, rows in (("b.png", 70), ("c.png", 130)):
        Image.fromarray(table.image[:rows, :130]).save(tmp_path / "photos" / "day1" / name)
    asked, count = [], training.Counter.__call__
    monkeypatch.setattr(training.Counter, "__call__", lambda self, path: asked.append(path.name) or count(self, path))
    return asked


def names(tmp_path):
    rows = csv.DictReader((tmp_path / "r" / "counts.csv").read_text().splitlines())
    return list(dict.fromkeys(row["image"] for row in rows))


def test_added_pictures_are_joined_and_finished_ones_are_not_counted_again(cli, counted, tmp_path):
    first = cli(*COMMAND).out
    assert cli(*COMMAND, "--granularity", 0.5).out == first and counted == ["b.png", "c.png"]
    shutil.copy(tmp_path / "photos/day1/c.png", tmp_path / "photos/a.png")
    cli(*COMMAND)
    assert counted[2:] == ["a.png"] and names(tmp_path) == ["a.png", "day1/b.png", "day1/c.png"]
    cli(*COMMAND[:-1], "unbroken")
    assert visible(tmp_path / "r") == visible(tmp_path / "unbroken")


def test_ctrl_c_leaves_tables_of_the_finished_pictures(cli, counted, tmp_path, monkeypatch):
    count = training.Counter.__call__

    def stop_at_c(self, path):
        if path.name == "c.png":
            raise KeyboardInterrupt
        return count(self, path)

    with monkeypatch.context() as patch:
        patch.setattr(training.Counter, "__call__", stop_at_c)
        cli(*COMMAND, status=130)
    assert names(tmp_path) == ["day1/b.png"]
    cli(*COMMAND)
    assert counted == ["b.png", "c.png"] and len(names(tmp_path)) == 2


def test_a_changed_picture_is_counted_again_but_a_namesake_is_refused(cli, refused, counted, tmp_path):
    cli(*COMMAND)
    shutil.copy(tmp_path / "photos/day1/c.png", tmp_path / "photos/day1/b.png")
    cli(*COMMAND)
    assert counted[2:] == ["b.png"]
    shutil.copytree(tmp_path / "photos", tmp_path / "moved")
    cli("repeats", "count", "moved", "--out", "r")
    Image.new("RGB", (40, 40)).save(tmp_path / "moved/day1/b.png")
    assert "another day1/b.png" in refused("repeats", "count", "moved", "--out", "r") and len(counted) == 3


def test_other_settings_a_second_writer_and_a_table_that_the_user_changed_are_refused(cli, refused, counted, tmp_path):
    cli(*COMMAND)
    before = visible(tmp_path / "r")
    assert "--pixel-size = unset, not 2.0" in refused(*COMMAND, "--pixel-size", 2)
    assert "--granularity = 0.5, not 0.1" in refused(*COMMAND, "--granularity", 0.1)
    with sole_writer(tmp_path / "r"):
        assert "another process" in refused(*COMMAND)
    assert cli(*COMMAND, "--channel", 7, "--overwrite", status=1).err.count("error: ") == 2
    assert visible(tmp_path / "r") == before
    put(tmp_path / "r", {"counts.csv": before["counts.csv"] + b"my,own,sum,9\r\n"})
    assert "counts.csv: is in the way" in refused(*COMMAND, "--overwrite")


def test_an_emptied_folder_takes_other_settings(cli, counted, tmp_path):
    cli(*COMMAND)
    for name in visible(tmp_path / "r"):
        (tmp_path / "r" / name).unlink()
    cli(*COMMAND, "--pixel-size", 2)
    assert len(counted) == 4


def test_files_in_formats_that_are_not_read_are_named(cli, counted, tmp_path):
    put(tmp_path / "photos", {"slide.czi": b"", "notes.txt": b""})
    (line,) = [line for line in cli("repeats", "count", "photos").err.splitlines() if "left out" in line]
    assert "slide.czi: left out" in line


def test_z_picks_from_a_stack(cli, refused, table, tmp_path):
    grey = table.image[:130, :130, 1]
    stack = np.stack([np.full_like(grey, 30), 255 - grey])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert "--z" in refused("repeats", "count", "a.tif")
    totals = [cli("repeats", "count", "a.tif", "--z", z).out.split()[1] for z in ("0", "max")]
    assert totals == ["0", "4"]
    assert "nothing repeats" in cli("repeats", "fit", "a.tif", "--z", 0, "--out", "f").out
    assert "--z" in refused("repeats", "count", "a.tif", "--z", "top")


def test_a_pixel_size_past_all_use_is_refused(refused):
    assert "--pixel-size" in refused("repeats", "count", "a.png", "--pixel-size", "1e200")


def test_pictures_on_two_drives_get_distinct_names():
    paths = [PureWindowsPath(text) for text in ("C:/lab/a.png", "D:/lab/a.png", "//nas/share/a.png")]
    assert relative_names(paths, [path.parent for path in paths]) == ["C/lab/a.png", "D/lab/a.png", "nas-share/a.png"]
