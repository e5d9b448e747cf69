import csv
import io
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile
from pictures import middle
from PIL import Image

from synthgen.common.errors import InputError
from training import Project
from training.labelled.sources import read_labelled
from training.networks import checkpoints


def png(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return io.BytesIO(content.getvalue())


def everything(project):
    return project.settings, [(picture.name, picture.sheet) for picture in project]


def test_every_change_is_undone_and_redone_even_after_reopening(project, table):
    a, b = project
    files = {path: path.read_bytes() for path in project.folder.glob("*.png")}
    states = [everything(project)]
    for change in (
        lambda: a.strike(middle(table.discs[0])),
        lambda: b.add(62, 62, "speck"),
        lambda: a.rename_kind("group 1", "disc"),
        lambda: a.configure(sensitivity=0.6),
        a.learn,
        lambda: a.add_region("box", [(0, 0), (99, 99)]),
        lambda: a.set_scale((0, 0), (9, 0), 1, "mm", everywhere=True),
        lambda: project.set_color("disc", "#123456"),
        a.check,
        lambda: a.add_example(table.discs[1]),
        lambda: project.count_like("a.png"),
        b.leave_out,
        lambda: project.add_file("c.png", png(table.image[:99])),
    ):
        change()
        states.append(everything(project))
        assert states[-1] != states[-2]
    project.close()
    with Project(project.folder) as reopened:
        for state in reversed(states):
            assert everything(reopened) == state
            reopened.undo()
        for state in states[1:]:
            reopened.redo()
            assert everything(reopened) == state
    assert all(path.read_bytes() == content for path, content in files.items())


def test_a_change_after_undoing_drops_what_could_be_redone(project):
    project["a.png"].check()
    assert project.undo() == ("check", ["a.png"])
    project["b.png"].check()
    assert project.redo() is None


def test_added_files_overwrite_nothing_and_stay_in_the_folder(project, table):
    assert project.add_file("a.png", png(table.image)).name == "a.png"
    assert project.add_file("a.png", png(table.image[:99])).name == "a (2).png"
    assert project.add_file("../up/.c.png", png(table.image[:50])).name == "c.png"
    with pytest.raises(InputError, match=r"notes\.txt: is not in a format"):
        project.add_file("notes.txt", io.BytesIO(b"text"))
    assert project.names == ["a (2).png", "a.png", "b.png", "c.png"]


def test_decisions_follow_a_files_content(project, table):
    picture = project["a.png"]
    picture.strike(middle(table.discs[0]))
    picture.check()
    os.utime(picture.path, (1, 1))
    assert picture.tally.total == 19
    picture.path.write_bytes(project["b.png"].path.read_bytes())
    assert picture.tally.total == 20 and not picture.sheet.checked
    with pytest.raises(InputError, match="none of its pictures is checked"):
        read_labelled([project.folder])


def test_a_channel_belongs_to_one_picture_until_it_is_shared_with_its_like(project, table):
    for name in ("c.tif", "d.tif"):
        tifffile.imwrite(project.folder / name, table.image.transpose(2, 0, 1), photometric="minisblack")
    project.rescan()
    project["c.tif"].configure(channel=1)
    assert [picture.sheet.channel for picture in project] == [None, None, 1, None]
    project.count_like("c.tif")
    assert [picture.sheet.channel for picture in project] == [None, None, 1, 1]


def test_shared_examples_count_the_other_pictures_but_not_the_checked_ones(project, table):
    a, b = project
    project.add_file("c.png", png(table.image[:, ::-1])).check()
    for box in table.discs[:3]:
        a.add_example(box, "disc")
    project.count_like("a.png")
    assert b.tally.counts == {"disc": 12} and project["c.png"].tally.total == 20


def test_the_export_holds_the_corrections_and_names_what_failed(project, table, tmp_path):
    (project.folder / "broken.png").write_text("no picture")
    project.rescan()
    project["a.png"].strike(middle(table.discs[0]))
    project["b.png"].add(62, 62, "=speck")
    [problem] = project.export(tmp_path / "out", ["labels", "cvat"])
    assert "broken.png: cannot be read" in problem
    rows = list(csv.reader((tmp_path / "out/counts.csv").read_text().splitlines()))
    assert [row[2] for row in rows[1:]] == ["11", "8", "12", "8", "1"] and rows[-1][1] == "'=speck"
    assert tifffile.imread(tmp_path / "out/b.png.labels.tif")[62, 62] == 21
    project.undo()
    with pytest.raises(InputError, match="overwrite"):
        project.export(tmp_path / "out", ["labels", "cvat"])


def test_teaching_reads_the_checked_pictures_as_they_were_corrected(project, table):
    picture = project["a.png"]
    picture.rename_kind("group 1", "disc")
    picture.remove_kind("group 2")
    picture.check()
    [labelled] = read_labelled([project.folder]).pictures
    assert labelled.kinds == ["disc"] * 12 and labelled.complete is None
    assert np.mean((labelled.labels() > 0) == np.isin(table.labels, range(1, 13))) > 0.98
    picture.add_region("box", [(0, 0), (120, 240)])
    [labelled] = read_labelled([project.folder]).pictures
    assert len(labelled.kinds) == picture.tally.total < 12 and labelled.complete().sum() == 120 * 240


def test_a_project_that_is_open_newer_or_damaged_is_refused(project):
    with pytest.raises(InputError, match="another process"):
        Project(project.folder)
    project.close()
    database = project.folder / ".repeats/project.sqlite"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format version 2"):
        Project(project.folder)
    database.write_bytes(b"damaged" * 100)
    with pytest.raises(InputError, match=r"project\.sqlite: cannot be used"):
        Project(project.folder)
    assert database.read_bytes() == b"damaged" * 100


def test_opening_with_the_same_weights_again_changes_nothing(project, table):
    project.close()
    weights = checkpoints.locate(None, "detector")
    with Project(project.folder, weights) as opened:
        assert opened.settings.method.weights == weights.as_posix()
        opened["a.png"].add_example(table.discs[0])
        opened.count_like("a.png")
    with Project(project.folder, weights) as opened:
        assert opened.settings.method.shared.picture == "a.png"
    with pytest.raises(InputError, match=r"a\.png"):
        Project(project.folder, project.folder / "a.png")
