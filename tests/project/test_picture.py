import numpy as np
import pytest
from pictures import middle

from synthgen.common.errors import InputError

LEFT_HALF = [(0, 0), (120, 0), (120, 240), (0, 240)]  # holds the first two columns of objects
GROUND = 62, 62  # between four objects


@pytest.fixture
def picture(project):
    return project["a.png"]


def numbers(picture):
    return list(picture.tally.counts.values())


def confidence(tally, kind):
    return sum(tally.objects[index].score for index in tally.counted if tally.kinds[index] == kind)


def kind_at(picture, point):
    tally = picture.tally
    return tally.kinds[tally.index_at(point)]


def test_each_correction_changes_the_count_by_exactly_one(picture, table):
    assert numbers(picture) == [12, 8]
    picture.strike(middle(table.discs[0]))
    picture.strike(middle(table.discs[0]))
    picture.strike(middle(table.discs[1]))
    assert numbers(picture) == [10, 8]
    picture.add(*middle(table.discs[0]))
    assert numbers(picture) == [11, 8]
    added = picture.measure().objects
    assert added["area"][added["by_user"].index(True)] == pytest.approx(np.sum(table.labels == 1), rel=0.2)
    picture.strike(middle(table.discs[0]))
    assert numbers(picture) == [10, 8]


def test_a_struck_object_that_is_added_again_has_the_kind_it_had(picture, table):
    picture.assign("odd", middle(table.discs[0]))
    for box, kind in ((table.discs[0], "odd"), (table.discs[1], "group 1")):
        picture.strike(middle(box))
        picture.add(*middle(box))
        assert kind_at(picture, middle(box)) == kind


def test_objects_added_on_top_of_others_all_keep_a_pixel(picture):
    anchor = picture.tally.objects[0].anchor
    for _ in range(3):
        picture.add(*anchor)
    assert picture.tally.total == 23
    assert len(np.unique(picture.tally.labels())) == 24 and min(picture.measure().objects["area"]) >= 1


def test_a_lasso_strikes_and_reassigns_what_it_holds(picture):
    picture.assign("left", lasso=LEFT_HALF)
    assert picture.tally.counts["left"] == 8 and picture.tally.total == 20
    picture.strike(lasso=LEFT_HALF)
    assert "left" not in picture.tally.counts and picture.tally.total == 12


def test_corrections_hold_through_sliders_learning_and_a_new_search(picture, table):
    struck = middle(table.discs[0])
    picture.strike(struck)
    picture.add(*GROUND, "speck")
    picture.assign("odd", middle(table.discs[1]))
    for step in (
        lambda: picture.configure(granularity=1.0),
        lambda: picture.configure(granularity=0.5, sensitivity=0.7),
        lambda: [picture.add_example(box, "disc") for box in table.discs[2:5]],
    ):
        step()
        assert picture.tally.index_at(struck) is None
        assert (kind_at(picture, GROUND), kind_at(picture, middle(table.discs[1]))) == ("speck", "odd")
    assert picture.tally.counts == {"disc": 10, "odd": 1, "speck": 1}
    picture.learn()
    assert picture.tally.index_at(struck) is None and picture.tally.counts["speck"] == 1


def test_learning_spreads_strikes_to_like_objects_and_striking_alone_does_not(picture, table):
    for box in table.squares[:4]:
        picture.strike(middle(box))
    assert numbers(picture) == [12, 4]
    before = picture.tally
    picture.learn()
    assert picture.tally.counts["group 1"] == 12
    assert confidence(picture.tally, "group 2") < confidence(before, "group 2") - 0.02


def test_finer_groups_lose_no_object(picture):
    for granularity in (0, 0.6, 0.8, 1):
        picture.configure(granularity=granularity)
        assert picture.tally.total == 20


def test_after_an_example_a_miss_joins_its_own_kind_and_a_removed_kind_stays_out(picture, table):
    for place in (middle(table.discs[0]), *table.discs[1:3]):
        picture.add_example(place, "disc")
    assert picture.tally.counts == {"disc": 12}
    picture.add(*middle(table.squares[0]))
    assert picture.tally.counts == {"disc": 12, "group 2": 1}
    picture.remove_kind("disc")
    picture.clear_examples()
    assert picture.tally.counts == {"group 2": 8}


def test_after_picking_a_kind_an_object_of_another_joins_its_own(picture, table):
    picture.keep_kind("group 1")
    assert picture.tally.counts == {"group 1": 12}
    picture.add(*middle(table.squares[0]))
    assert picture.tally.counts == {"group 1": 12, "group 2": 1}
    picture.restore()
    assert numbers(picture) == [12, 8]


def test_renamed_kinds_merge_and_take_additions(picture, table):
    picture.rename_kind("group 1", "disc")
    picture.strike(middle(table.discs[0]))
    picture.add(*middle(table.discs[0]))
    assert picture.tally.counts == {"disc": 12, "group 2": 8}
    picture.rename_kind("disc", "group 2")
    assert picture.tally.counts == {"group 2": 20}


@pytest.mark.parametrize(
    ("shape", "points", "total"),
    [("box", [(120, 240), (0, 0)], 8), ("polygon", LEFT_HALF, 8), ("circle", [GROUND, (62, 122)], 4)],
)
def test_the_tally_and_the_tables_agree_on_a_region(picture, shape, points, total):
    picture.add_region(shape, points, "here")
    picture.set_scale((0, 0), (30, 40), 5, "millimetres")
    measured = picture.measure()
    assert picture.tally.total == total and measured.regions["count"] == [total]
    assert measured.pixel_size == (0.1, 0.1, "mm")


@pytest.mark.parametrize(
    "call",
    [
        lambda picture: picture.add(300, 5),
        lambda picture: picture.add(float("nan"), 5),
        lambda picture: picture.add(5, 5, " "),
        lambda picture: picture.assign("Ignore", (5, 5)),
        lambda picture: picture.configure(sensitivity=2),
        lambda picture: picture.configure(z="deep"),
        lambda picture: picture.configure(checked="yes"),
        lambda picture: picture.add_example([400, 400, 450, 450]),
        lambda picture: picture.add_region("box", [(400, 400), (450, 450)]),
        lambda picture: picture.add_region("polygon", [(1, 1), (9, 9)]),
        lambda picture: picture.set_scale((1, 1), (1, 1), 5, "mm"),
        lambda picture: picture.learn(),
        lambda picture: picture.edit("remove"),
    ],
)
def test_bad_input_is_refused_and_saves_nothing(project, picture, call):
    before = picture.sheet
    with pytest.raises(InputError):
        call(picture)
    assert picture.sheet == before and project.undo() is None


def test_other_outlines_than_those_checked_are_not_checked(picture, table):
    picture.check()
    picture.strike(middle(table.discs[0]))
    assert picture.sheet.checked
    picture.configure(sensitivity=0.9)
    assert not picture.sheet.checked
