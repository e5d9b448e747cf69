"""From a scene description to pixels and exact labels."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from synthgen.common import draws
from synthgen.common.label_maps import measure
from synthgen.plan.description import Kind, SceneDescription
from synthgen.render import kernels, materials
from synthgen.render.backgrounds import paint_background
from synthgen.render.camera import photograph
from synthgen.render.sample import Sample
from synthgen.render.sprites import Sprite, make_sprite
from synthgen.sources.pools import BANK_CREDIT, PROCEDURAL_CREDIT, Credit, Sources

_BLENDS = {"over": kernels.OVER, "glow": kernels.GLOW, "stain": kernels.STAIN}
_BOUNCE = 0.3  # the share of an object's light that comes off the ground, and so has its colour
_NO_CONTEST = np.zeros((1, 1), np.float32)


def render(scene: SceneDescription, size: int, sources: Sources, amodal_masks: bool = False) -> Sample:
    painter = _Painter(scene, size, sources)
    canvas = paint_background(scene.backdrop, size, scene.perspective, sources)
    labels = np.zeros((size, size), np.int32)
    if scene.ambient:
        painter.match_light(canvas)
    whole = painter.paint(canvas, labels)
    if scene.membrane:
        _draw_membranes(canvas, labels, scene)

    visible = measure(labels, len(whole))[1:]
    kept = np.flatnonzero(visible[:, 4])
    if len(kept) < len(whole):
        renumbered = np.zeros(len(whole) + 1, np.int32)
        renumbered[kept + 1] = np.arange(1, len(kept) + 1)
        labels = renumbered.take(labels)
    objects = _describe(scene, sources, kept, visible[kept], whole[kept])
    if amodal_masks:
        objects["amodal_mask"] = [painter.amodal_mask(index) for index in kept.tolist()]
    uses_photo = scene.backdrop.kind in ("photo", "blurred")
    credit = sources.photo_credit(scene.backdrop.photo) if uses_photo else PROCEDURAL_CREDIT
    background = {"kind": scene.backdrop.kind, "source": credit.source, "license": credit.license}
    return Sample(photograph(canvas, scene), labels, objects, background)


def _detail(scene: SceneDescription) -> np.ndarray:
    """(N,) powers of two by which each instance's sprite is enlarged, where a kind's sizes are far apart."""
    instances = scene.instances
    scale, ratio = np.array([(kind.scale, kind.size_ratio) for kind in scene.kinds])[instances.kind].T
    relative = np.linalg.norm(instances.matrix, axis=1).max(1) / scale
    return np.where(ratio > 2, 2 ** np.rint(np.log2(relative)), 1.0)


class _Painter:
    def __init__(self, scene: SceneDescription, size: int, sources: Sources) -> None:
        self.scene, self.size = scene, size
        instances = scene.instances
        keys = list(zip(instances.kind.tolist(), instances.variant.tolist(), _detail(scene).tolist(), strict=True))
        made = {
            (kind, variant, detail): make_sprite(scene.kinds[kind], variant, size * detail, sources)
            for kind, variant, detail in set(keys)
        }
        self.sprites: list[Sprite] = [made[key] for key in keys]
        lengths = np.array([sprite.length for sprite in self.sprites])
        self.inverse = np.linalg.inv(instances.matrix * size) * lengths[:, None, None]
        self.center = (instances.center * size).tolist()
        self.shade = self._shades()

    def _shades(self) -> np.ndarray:
        scene, instances = self.scene, self.scene.instances
        finish = np.array([(kind.relief, kind.gloss, kind.opacity, kind.source == "cutouts") for kind in scene.kinds])
        finish, exposure = finish[instances.kind], instances.exposure[:, None]
        cos, sin = np.cos(np.radians(instances.rotation)), np.sin(np.radians(instances.rotation))
        x, y, z = scene.light
        shade = np.empty((len(finish), 12), np.float32)
        shade[:, 0:3] = instances.color * exposure
        shade[:, 3:6] = np.where(finish[:, 3:], instances.color / 128, 1) * exposure
        shade[:, 6], shade[:, 7], shade[:, 8] = x * cos - y * sin, x * sin + y * cos, z
        shade[:, 9:12] = finish[:, :3]
        shade[:, 10] *= instances.exposure**2
        fading = np.array([kind.fading / kind.variants for kind in scene.kinds])
        shade[:, 11] *= 1 - fading[instances.kind] * instances.variant
        return shade

    def match_light(self, ground: np.ndarray) -> None:
        """Objects grow brighter where the ground is, as in a patch of light, and take a little of its tint."""
        side = 6  # so coarse that the ground's pattern averages out, and only its lighting is left
        lit = np.log(cv2.resize(ground[::4, ::4], (side, side), interpolation=cv2.INTER_AREA) + np.float32(16))
        brightness = lit.mean(2, keepdims=True)
        gains = np.exp(self.scene.ambient * (brightness - brightness.mean() + _BOUNCE * (lit - brightness)))
        columns, rows = (self.scene.instances.center * side).astype(int).clip(0, side - 1).T
        self.shade[:, 0:6] *= np.tile(gains[rows, columns], 2)

    def paint(self, canvas: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Draw every instance, and return each one's full extent and area."""
        scene = self.scene
        blend = kernels.PRESS if scene.membrane else _BLENDS[scene.blend]
        nearest = _NO_CONTEST if blend == kernels.OVER else np.full(labels.shape, np.inf, np.float32)
        whole = np.zeros((len(self.sprites), 5), np.int64)
        light_x, light_y, light_z = scene.light
        for index, kind_index in enumerate(scene.instances.kind.tolist()):
            kind, sprite = scene.kinds[kind_index], self.sprites[index]
            (x, y), inverse = self.center[index], self.inverse[index]
            if scene.shadow:
                # The shadow is wider than it is displaced, so it also darkens the line of contact.
                lift = kind.scale * self.size * min(kind.extent) * (0.05 + 0.1 * kind.bevel) * kind.stands / light_z
                strength = scene.shadow * kind.opacity
                kernels.cast_shadow(canvas, sprite.shadow, x - light_x * lift, y - light_y * lift, inverse, strength)
            label, mode = (index + 1, blend) if kind.labelled else (0, kernels.OVER)
            shade = self.shade[index]
            kernels.draw(canvas, labels, nearest, sprite.pixels, x, y, inverse, shade, mode, label, whole[index])
        return whole

    def amodal_mask(self, index: int) -> str:
        """One instance alone on the canvas, as COCO run-length counts."""
        canvas, alone = np.zeros((self.size, self.size, 3), np.uint8), np.zeros((self.size, self.size), np.int32)
        (x, y), inverse, shade = self.center[index], self.inverse[index], self.shade[index]
        pixels, whole = self.sprites[index].pixels, np.zeros(5, np.int64)
        kernels.draw(canvas, alone, _NO_CONTEST, pixels, x, y, inverse, shade, kernels.OVER, 1, whole)
        return coco_mask.encode(np.asfortranarray(alone, np.uint8))["counts"].decode()


def _draw_membranes(canvas: np.ndarray, labels: np.ndarray, scene: SceneDescription) -> None:
    """Walls of uneven thickness between pressed cells, in the background's colour."""
    rng, size = draws.stream("membrane", scene.seed), len(labels)
    interior = np.ones(labels.shape, np.uint8)
    interior[1:] &= labels[1:] == labels[:-1]
    interior[:, 1:] &= labels[:, 1:] == labels[:, :-1]
    cell = scene.kinds[0].scale * size
    thickness = 0.08 * scene.membrane * cell * np.exp(0.5 * materials.patch("stone", rng, size, size, 20 / cell))
    wall = (thickness + 0.4 - cv2.distanceTransform(interior, cv2.DIST_L2, 3)).clip(0, 1)[..., None]
    canvas[:] = canvas + wall * (np.array(scene.backdrop.color, np.float32) - canvas)


def _describe(
    scene: SceneDescription, sources: Sources, kept: np.ndarray, visible: np.ndarray, whole: np.ndarray
) -> dict[str, list[Any]]:
    instances = scene.instances
    kind_of, variant_of = instances.kind[kept], instances.variant[kept]
    keys = list(zip(kind_of.tolist(), variant_of.tolist(), strict=True))
    origins = {key: _origin(scene.kinds[key[0]], key[1], sources) for key in set(keys)}
    credits, tints = [origins[key][1] for key in keys], [origins[key][2] for key in keys]
    extents = np.array([kind.extent for kind in scene.kinds])[kind_of]
    return {
        "bbox": np.hstack([visible[:, :2], visible[:, 2:4] - visible[:, :2]]).tolist(),
        "amodal_bbox": np.hstack([whole[:, :2], whole[:, 2:4] - whole[:, :2]]).tolist(),
        "center": ((whole[:, :2] + whole[:, 2:4]) / 2).tolist(),
        "visibility": (visible[:, 4] / whole[:, 4]).round(6).tolist(),
        "group": np.unique(kind_of, return_inverse=True)[1].tolist(),
        "type_id": [origins[key][0] for key in keys],
        "shape": [scene.kinds[kind].shape for kind, _ in keys],
        "color": np.rint(instances.color[kept] * np.reshape(tints, (-1, 3))).clip(0, 255).astype(int).tolist(),
        "scale": (np.linalg.norm(instances.matrix[kept], axis=1) * extents).max(1).round(5).tolist(),
        "rotation": instances.rotation[kept].round(2).tolist(),
        "source": [credit.source for credit in credits],
        "license": [credit.license for credit in credits],
    }


def _origin(kind: Kind, variant: int, sources: Sources) -> tuple[str, Credit, Any]:
    """The kind's name across images, whom to credit, and the factor from instance colour to apparent colour."""
    if kind.source == "cutouts":
        record = sources.cutout(kind.cutouts[variant])
        mean = _mean_color(sources.cutout_pixels(kind.cutouts[variant]))
        name = kind.shape if kind.lengths else sources.cutout(kind.cutouts[0]).name
        return f"cutout-{name}", Credit(record.source, record.license), mean / 128
    red, green, blue = (round(value) for value in kind.color)
    name = f"{kind.shape}-{red:02x}{green:02x}{blue:02x}-{kind.scale:.3f}"
    if kind.twin:
        name += f"-twin{kind.twin}"
    if kind.source == "bank":
        return f"bank-{name}-{kind.seed:08x}", BANK_CREDIT, (1, 1, 1)
    return name, PROCEDURAL_CREDIT, (1, 1, 1)


def _mean_color(rgba: np.ndarray) -> np.ndarray:
    return np.array(cv2.mean(rgba, mask=(rgba[..., 3] >= 128).view(np.uint8))[:3])
