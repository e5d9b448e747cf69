"""Drawing a scene's edits into its photo, at the photo's own quality."""

from dataclasses import replace

import numpy as np
import torch

from training.retouching.coloring import recolor, relight
from training.retouching.layer_files import Layer
from training.retouching.shadows import cast
from training.retouching.smoothing import as_bytes
from training.retouching.sprites import Sprite
from training.retouching.windows import Window
from training.scene.composition import Composition
from training.scene.frames import frame_window, placed, prototype_sprite, to_frame
from training.scene.looks import Overlay, Recolor

_LARGEST = 0.3  # of the picture's side; a larger instance casts the shadow of one this large, which bounds memory
_FAINT = 1 / 512  # opacity that changes no 8-bit value


def edited_photo(scene: Composition) -> np.ndarray:
    """(H, W, 3) uint8."""
    staying = {id for index, id in enumerate(scene.ids.tolist()) if _stays(scene, index)}
    # `touched` is where the picture no longer shows the instances that stay, so that they must be drawn again.
    picture, touched = scene.originals.parts.without(id + 1 for id in scene.edited - staying)
    cover = np.zeros(touched.shape, np.float32)
    for index, id in enumerate(scene.ids.tolist()):
        if id in staying:
            _draw_in_place(scene, index, picture, touched)
        elif sprite := _with_shadow(scene, index, cover):
            sprite.draw(picture)
            touched[sprite.window.slices] |= sprite.alpha > _FAINT
    return picture


def layers(scene: Composition) -> tuple[list[Layer], np.ndarray]:
    """The emptied ground and each instance with its shadow, from back to front; and the picture that they make."""
    parts = scene.originals.parts
    picture, _ = parts.without(parts.boxes)
    stack = [Layer("ground", 0, 0, np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)]))]
    cover = np.zeros(picture.shape[:2], np.float32)
    for index, (id, group) in enumerate(zip(scene.ids.tolist(), scene.groups, strict=True)):
        if sprite := _with_shadow(scene, index, cover):
            sprite.draw(picture)
            stack.append(Layer(f"{group} #{id}", sprite.window.left, sprite.window.top, sprite.rgba()))
    return stack, picture


def instance_sprite(scene: Composition, index: int) -> Sprite | None:
    """One instance with all its edits; None if it lies far outside the picture."""
    look, elements, originals = scene.look(index), scene.elements, scene.originals
    frame = to_frame(elements, index)
    canvas = Window.of(scene.photo)
    canvas = canvas.grown(round(_LARGEST * max(canvas.shape)))  # its shadow may reach in
    if look.source is None:
        window = frame_window(frame) & canvas
        if window.empty:
            return None
        if look.cutout:
            sprite = _overlay(scene, look.cutout, frame, window)
        else:
            knots = scene.prototypes[elements.prototype[index]]
            model = prototype_sprite(knots, float(elements.appearance[index]), elements.color[index])
            sprite = placed(model, frame, window)
    else:
        source, whole = originals.index[look.source], originals.sprite(look.source)
        matrix = np.linalg.inv(frame) @ to_frame(originals.elements, source)
        window = whole.window.mapped(matrix) & canvas
        if window.empty:
            return None
        sprite = whole.warped(matrix, window)
        if elements.appearance[index] != originals.elements.appearance[source]:
            # Its own detail stays, and it changes by as much as the prototype does.
            now = placed(originals.prototype(source, float(elements.appearance[index])), frame, window)
            before = placed(originals.prototype(source), frame, window)
            sprite = replace(sprite, colors=(sprite.colors + now.colors - before.colors).clip(0, 255))

    for change in look.changes:
        if isinstance(change, Recolor):
            sprite = recolor(sprite, change.color)
        else:
            paint = _overlay(scene, change, frame, window)
            sprite = replace(sprite, colors=sprite.colors + paint.alpha[..., None] * (paint.colors - sprite.colors))
    return sprite


def _overlay(scene: Composition, overlay: Overlay, frame: np.ndarray, window: Window) -> Sprite:
    return relight(placed(scene.pictures[overlay.picture], frame, window), frame, overlay.light)


def _stays(scene: Composition, index: int) -> bool:
    """Whether an instance has the place and outline that the photo shows, whatever its colours."""
    id = int(scene.ids[index])
    if id not in scene.edited:
        return True
    if scene.look(index).source != id:
        return False
    now, then = scene.elements[index], scene.originals.elements[scene.originals.index[id]]
    return torch.allclose(now.center, then.center, atol=1e-3, rtol=0) and torch.allclose(now.inverse, then.inverse)


def _draw_in_place(scene: Composition, index: int, picture: np.ndarray, touched: np.ndarray) -> None:
    id, canvas = int(scene.ids[index]), Window.of(picture)
    near = frame_window(to_frame(scene.elements, index))
    near = near.grown(max(near.shape) // 4) & canvas  # its true outline may leave its frame
    if id not in scene.edited and not touched[near.slices].any():
        return
    before = scene.originals.sprite(id)
    area = before.window & canvas
    replace(before, alpha=before.alpha * before.window.cut(touched)).draw(picture)
    if id in scene.edited and not area.empty and (after := instance_sprite(scene, index)):
        # Adding the difference, and not drawing over it, leaves no fringe of the old colour in a soft edge.
        before, after = before.at(area), after.at(area)
        picture[area.slices] = as_bytes(picture[area.slices] + before.alpha[..., None] * (after.colors - before.colors))
        touched[area.slices] |= before.alpha > 0


def _with_shadow(scene: Composition, index: int, cover: np.ndarray) -> Sprite | None:
    """An instance over its shadow, cut to the picture.

    `cover` is the (H, W) opacity of those drawn so far, and grows. They get no shadow: their pixels already hold it.
    """
    sprite = instance_sprite(scene, index)
    if sprite is None or not sprite.alpha.any():
        return None
    shadow = cast(sprite, scene.originals.parts.light, min(sprite.size, _LARGEST * max(cover.shape)))
    window = shadow.window & Window.of(cover)
    if window.empty:
        return None
    sprite, shadow = sprite.at(window), shadow.at(window)
    both = sprite.over(replace(shadow, alpha=shadow.alpha * (1 - cover[window.slices])))
    cover[window.slices] = np.maximum(cover[window.slices], sprite.alpha)
    return both
