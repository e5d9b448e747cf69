import numpy as np
import pytest

from synthgen import InputError
from training.commands.options import parse_boxes
from training.common.inputs import named_boxes

IMAGE = np.zeros((100, 100, 3), np.uint8)


@pytest.mark.parametrize("text", ["10,20,30,40", "30,40,10,20", "10,40,30,20", "[10, 20, 30, 40]", " 10.0,20,30,40 "])
def test_a_box_may_be_typed_from_any_corner(text):
    assert named_boxes(parse_boxes([f"seed={text}"]), IMAGE)["seed"].tolist() == [[10, 20, 30, 40]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1,2,3", "expected"), ("9,9,9,50", "is empty"), ("90,90,150,150", "outside"), ("nan,1,9,9", "four")],
)
def test_an_unusable_box_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        named_boxes(parse_boxes([text]), IMAGE)
