"""Long things that all lie one way, as in a stack, are turned to lie level and are shown thickened."""

from dataclasses import replace

import numpy as np

from training.detecting.finder import stretch_for
from training.teaching.lessons import Lesson


def stretch_of(lessons: list[Lesson]) -> float:
    """1 or more, for these pictures once they are `levelled`."""
    return max(_stretch(np.vstack([levelled(lesson).boxes for lesson in lessons])), 1)


def levelled(lesson: Lesson) -> Lesson:
    """With x and y swapped, if its objects stand upright."""
    if not len(lesson.boxes) or _stretch(lesson.boxes) >= 1:
        return lesson
    old, swap = lesson.picture, [1, 0, 3, 2]
    complete = old.complete
    picture = replace(
        old,
        frame=old.frame[::-1],
        load=lambda: np.ascontiguousarray(old.load().swapaxes(0, 1)),
        points=old.points[:, ::-1],
        boxes=old.boxes[:, swap],
        labels=lambda: old.labels().T,
        complete=(lambda: complete().T) if complete else None,
    )
    return Lesson(picture, lesson.boxes[:, swap])


def _stretch(boxes: np.ndarray) -> float:
    """As `stretch_for`, but a few objects that lie otherwise do not count."""
    by_flatness = boxes[np.argsort((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]))]
    return stretch_for([by_flatness[len(boxes) // 10 : len(boxes) - len(boxes) // 10]])
