"""The view that suits a detector."""

import numpy as np

from training.common.geometry import Window
from training.counter.center_view import CenterView
from training.counter.rcnn_view import RcnnView
from training.counter.view import View
from training.networks.loading import Model
from training.networks.maskrcnn import MaskRcnn


def make_view(model: Model, image: np.ndarray, zoom: float, window: Window | None = None) -> View:
    return (RcnnView if isinstance(model, MaskRcnn) else CenterView)(model, image, zoom, window)
