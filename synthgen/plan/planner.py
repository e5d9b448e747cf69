"""From a style and a random stream to a scene description."""

import math
from dataclasses import replace

import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng
from synthgen.plan import layouts
from synthgen.plan.assortment import decoy, sample_assortment
from synthgen.plan.description import Backdrop, Instances, Kind, SceneDescription
from synthgen.plan.ground import FLOOR, PLACED
from synthgen.plan.kinds import NEUTRAL, prop, sample_kinds, unlike
from synthgen.plan.layouts import Region
from synthgen.plan.packing import settle
from synthgen.plan.recipe import MAX_OBJECTS, Style
from synthgen.plan.scenery import sample_scenery
from synthgen.sources.pools import Sources

_FLAT_SHAPES = {
    "line",
    "triangle",
    "rectangle",
    "diamond",
    "pentagon",
    "hexagon",
    "ellipse",
    "box",
    "ring",
    "star",
    "plate",
}


def plan(rng: Rng, style: Style, sources: Sources) -> SceneDescription:
    perspective = draws.uniform(rng, style.camera.perspective)
    stage = _Stage(rng, style, sources, perspective)
    stage.populate()
    azimuth, elevation = rng.normal(-math.pi / 2, 1.3), draws.uniform(rng, (0.6, 1.35))
    flat = math.cos(elevation)
    return SceneDescription(
        kinds=tuple(stage.kinds),
        instances=stage.instances(),
        backdrop=_backdrop(rng, style, sources, stage.kinds),
        light=(flat * math.cos(azimuth), flat * math.sin(azimuth), math.sin(elevation)),
        shadow=draws.uniform(rng, style.look.shadow),
        blend=style.look.blend,
        membrane=draws.uniform(rng, style.look.membrane),
        perspective=perspective,
        blur=draws.uniform(rng, style.camera.blur),
        noise=draws.uniform(rng, style.camera.noise),
        vignette=draws.uniform(rng, style.camera.vignette),
        uneven_light=draws.uniform(rng, style.camera.uneven_light),
        seed=draws.seed(rng),
        ambient=draws.amount(rng, style.look.ambient),
        cast=draws.amount(rng, style.camera.cast),
    )


def _backdrop(rng: Rng, style: Style, sources: Sources, kinds: list[Kind]) -> Backdrop:
    settings = style.background
    if rng.random() < settings.camouflage:
        shades = (0.05, 0.5) if style.look.blend == "glow" else (0.15, 1.1)
        red, green, blue = np.multiply(kinds[0].color, draws.uniform(rng, shades)).clip(0, 255).tolist()
        color = (red, green, blue)
    else:
        for _ in range(10):
            color = draws.color(rng, draws.pick(rng, settings.palettes))
            if all(math.dist(color, kind.color) > 70 for kind in kinds):
                break
    return Backdrop(
        kind=draws.pick(rng, settings.kinds),
        color=color,
        material=draws.pick(rng, style.look.materials),
        contrast=draws.uniform(rng, settings.contrast),
        photo=draws.integer(rng, (0, sources.photo_count - 1)),
        seed=draws.seed(rng),
    )


class _Stage:
    """The ground plane while objects are put on it."""

    def __init__(self, rng: Rng, style: Style, sources: Sources, perspective: float) -> None:
        self.rng, self.style, self.sources, self.perspective = rng, style, sources, perspective
        self.homography = layouts.tilt(perspective)
        corners = layouts.project(np.linalg.inv(self.homography), np.array([[0.0, 0.0], [1.0, 1.0]]))[0]
        (left, top), (_, bottom) = corners.tolist()
        self.view = Region(0.5, (top + bottom) / 2, 0.5 - left, (bottom - top) / 2)
        true_sizes = any(style.objects.zoom) and sources.cutout_count
        self.kinds = (sample_assortment if true_sizes else sample_kinds)(rng, style, sources)
        self.placed = np.zeros(0, PLACED)

    def populate(self) -> None:
        rng, layout = self.rng, self.style.layout
        count = draws.log_integer(rng, layout.count)
        repeated = list(range(len(self.kinds)))
        region = self._confine() if rng.random() < layout.confined else self.view
        if count and rng.random() < layout.mixed:
            self._arrange(repeated, region, count)
        elif count:
            counts = np.bincount(np.arange(count) % len(repeated), minlength=len(repeated))
            needs = np.array([kind.scale for kind in self.kinds[: len(repeated)]]) ** 1.5
            for index, strip in enumerate(region.split(needs, along_x=rng.random() < 0.5)):
                self._arrange([index], strip, int(counts[index]))
        for _ in range(draws.integer(rng, self.style.objects.distractors)):
            self._add_single(replace(unlike(rng, self.style, self.sources, self.kinds), variants=1))
        for _ in range(draws.integer(rng, self.style.objects.clutter)):
            self._add_clutter()
        objects = self.placed[self.placed["layer"] != FLOOR]
        for kind, rows in sample_scenery(rng, self.style, self.sources, self.kinds[0], objects, self.view):
            rows["kind"] = len(self.kinds)
            self.kinds.append(kind)
            self.placed = np.concatenate([self.placed, rows])
        if any(self.style.objects.decoys):
            for _ in range(draws.integer(rng, self.style.objects.decoys)):
                self._add_single(decoy(rng, self.style, self.sources))

    def _add_single(self, kind: Kind) -> None:
        self.kinds.append(kind)
        single = self._poses([len(self.kinds) - 1], 1, draws.uniform(self.rng, (0, 360)), spin=False)
        self._settle(single, layouts.scattered(self.rng, "poisson", self.view, 0, 1), self.view, 0.9, "scatter")

    def _confine(self) -> Region:
        rng = self.rng
        width = draws.uniform(rng, (0.2, 0.5))
        height = min(0.5, width * draws.log_uniform(rng, (0.6, 1.5)))
        x, y = (0.5 + draws.uniform(rng, (half - 0.55, 0.55 - half)) for half in (width, height))
        region = Region(x, y, width, height, float(rng.random() < 0.6))
        if rng.random() < self.style.layout.tray:
            longer = max(width, height)
            scale = 2 * longer + self.kinds[0].scale * draws.uniform(rng, (0.8, 2))
            shape = "ball" if region.is_ellipse else "box"
            self._add_prop(shape, scale, (width / longer, height / longer), (x, y), 0.0, ("border",))
        return region

    def _add_clutter(self) -> None:
        rng = self.rng
        shape = draws.pick(rng, {"rod": 3, "text": 2, "blob": 1, "box": 1})
        extent = {"rod": (draws.log_uniform(rng, (0.01, 0.06)), 1.0), "text": (1.0, 0.15)}.get(shape, (0.7, 1.0))
        angle = 0.0 if shape == "text" or rng.random() < 0.3 else draws.uniform(rng, (0, 360))
        self._add_prop(shape, draws.uniform(rng, (0.45, 1.0)), extent, (rng.random(), rng.random()), angle, ())

    def _add_prop(
        self,
        shape: str,
        scale: float,
        extent: tuple[float, float],
        xy: tuple[float, float],
        angle: float,
        parts: tuple[str, ...],
    ) -> None:
        self.kinds.append(replace(prop(self.rng, self.style, self.sources, shape, scale, extent), parts=parts))
        row = np.array([(len(self.kinds) - 1, xy, scale, 0, angle, FLOOR)], PLACED)
        self.placed = np.concatenate([self.placed, row])

    def _arrange(self, members: list[int], region: Region, count: int) -> None:
        rng, objects, layout = self.rng, self.style.objects, self.style.layout
        pattern = draws.pick(rng, layout.patterns)
        upright = rng.random() < objects.upright
        angle = rng.normal(0, 2) if upright else draws.uniform(rng, (0, 360))
        spin = not upright and rng.random() < objects.spin
        spacing = 1 + draws.uniform(rng, layout.gap)
        touching = 1 - draws.uniform(rng, layout.overlap)
        sizes = np.array([np.multiply(self.kinds[index].extent, self.kinds[index].scale) for index in members])
        if fills := rng.random() < layout.fill:
            density = spacing if pattern in (*layouts.ALIGNED, "poisson-disc") else touching
            count = min(MAX_OBJECTS, 2 + int(1.2 * region.area / (sizes.prod(1).mean() * max(density, 0.3) ** 2)))
        if not count:
            return
        if pattern in layouts.ALIGNED:
            pitch = spacing * (np.full(2, sizes.max()) if spin else sizes.max(0))
            slots = layouts.aligned(rng, pattern, region, pitch, angle, count)
            slots = slots[rng.random(len(slots)) >= draws.uniform(rng, layout.missing)]
            slots += rng.normal(0, draws.uniform(rng, layout.jitter), slots.shape) * pitch
            self._settle(self._poses(members, len(slots), angle, spin), slots, self.view, touching, "slots")
            return
        rule = "grow" if pattern in ("pack", "pile") else "scatter"
        layers = draws.integer(rng, (2, 3)) if pattern == "pile" else 1
        for depth in range(layers):
            poses = self._poses(members, count if fills else (count + layers - 1 - depth) // layers, angle, spin)
            poses["layer"] = -depth
            candidates = layouts.scattered(rng, pattern, region, sizes.max(), count)
            candidates[0] += rng.normal(0, 0.3 * sizes.max(), 2)
            self._settle(poses, candidates, region, spacing if pattern == "poisson-disc" else touching, rule)

    def _poses(self, members: list[int], count: int, angle: float, spin: bool) -> np.ndarray:
        rng, objects = self.rng, self.style.objects
        poses = np.zeros(count, PLACED)
        if len(members) > 1 and draws.chance(rng, objects.minority):
            shares = draws.uniform(rng, (0.08, 0.4)) ** rng.permutation(len(members)).clip(0, 1)
            poses["kind"] = rng.choice(members, count, p=shares / shares.sum())
        else:
            poses["kind"] = rng.permutation(np.array(members)[np.arange(count) % len(members)])
        noise = rng.standard_normal((count, 3)).clip(-2, 2)
        stretch = noise[:, 1:2] * draws.uniform(rng, objects.stretch_jitter) * (0.5, -0.5)
        jitter = np.exp(noise[:, :1] * draws.uniform(rng, objects.size_jitter) + stretch)
        poses["size"] = np.array([kind.scale for kind in self.kinds])[poses["kind"], None] * jitter
        ratios = np.array([kind.size_ratio for kind in self.kinds])[poses["kind"]]
        if (ratios > 1).any():
            # The large ones come first, while there is room, and are the fewer.
            poses["size"] *= (ratios ** (np.sort(rng.random(count))[::-1] ** 1.6 - 0.45))[:, None]
        poses["half"] = poses["size"] * np.array([kind.extent for kind in self.kinds])[poses["kind"]] / 2
        poses["angle"] = 360 * rng.random(count) if spin else angle + noise[:, 2] * draws.uniform(rng, objects.wobble)
        return poses

    def _settle(self, poses: np.ndarray, candidates: np.ndarray, region: Region, spacing: float, rule: str) -> None:
        poses = poses[: max(MAX_OBJECTS - len(self.placed), 0)]
        if not len(poses):
            return
        rivals = self.placed[self.placed["layer"] == poses["layer"][0]]
        rows = [
            np.column_stack([part["xy"], part["half"], layouts.rotations(part["angle"])[:, 0]])
            for part in (rivals, poses)
        ]
        bodies = np.concatenate(rows)
        found = settle(bodies, len(rivals), candidates, np.array(region), spacing, rule)
        poses["xy"] = bodies[len(rivals) :, :2]
        self.placed = np.concatenate([self.placed, poses[found]])

    def instances(self) -> Instances:
        rng, objects, placed = self.rng, self.style.objects, self.placed
        center, magnification, local = layouts.project(self.homography, placed["xy"])
        # Solid things stand up from the ground, so only flat ones are foreshortened.
        flat = np.array([kind.shape in _FLAT_SHAPES or not kind.stands for kind in self.kinds])[placed["kind"]]
        local[~flat] = magnification[~flat, None, None] * np.eye(2)
        matrix = local @ layouts.rotations(placed["angle"]) * placed["size"][:, None, :]
        extent = np.array([kind.extent for kind in self.kinds])[placed["kind"]]
        scale = (np.linalg.norm(matrix, axis=1) * extent).max(1)
        scenery = ~np.array([kind.labelled for kind in self.kinds])[placed["kind"]]
        matrix *= np.where(scenery, 1, scale.clip(*objects.scale_limits) / scale)[:, None, None]
        nearness = center[:, 1] if self.perspective > 0.2 else rng.random(len(placed))
        order = np.lexsort((nearness, placed["layer"]))
        order = order[(np.abs(center[order] - 0.5).max(1) < 0.5 + scale[order] / 2) | scenery[order]]
        kind = placed["kind"][order]
        variants = np.array([item.variants for item in self.kinds])[kind]
        variant = (rng.random(len(kind)) * variants).astype(int)
        for index, item in enumerate(self.kinds):
            if item.lengths:
                matrix[order[kind == index]] *= np.array(item.lengths)[variant[kind == index], None, None]
        return Instances(
            kind=kind,
            variant=variant,
            center=center[order],
            matrix=matrix[order],
            rotation=placed["angle"][order] % 360,
            color=self._colors(kind),
            exposure=np.where(scenery, 1, draws.uniform(rng, (0.55, 0.95)) ** -placed["layer"])[order],
        )

    def _colors(self, kind_of: np.ndarray) -> np.ndarray:
        rng, objects = self.rng, self.style.objects
        colors = np.empty((len(kind_of), 3))
        for index, kind in enumerate(self.kinds):
            members = kind_of == index
            count = int(members.sum())
            base: np.ndarray = np.array(kind.color)
            if rng.random() < objects.multicolor and kind.color != NEUTRAL:
                choices = [draws.color(rng, "natural") for _ in range(draws.log_integer(rng, (5, 30)))]
                base = np.array(choices)[rng.integers(len(choices), size=count)]
            noise = rng.standard_normal((count, 4)).clip(-2, 2) * draws.uniform(rng, objects.color_jitter)
            colors[members] = base * np.exp(noise[:, :1] + noise[:, 1:] * draws.uniform(rng, (0.1, 0.8)))
        return colors.clip(0, 255)
