"""Kinds for a detector's scene: the user's categories in equal shares and at their true sizes, and decoys."""

from dataclasses import replace

import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng
from synthgen.plan.description import Kind
from synthgen.plan.kinds import sample_kind, with_cutouts
from synthgen.plan.recipe import Style
from synthgen.sources.pools import Sources


def sample_assortment(rng: Rng, style: Style, sources: Sources) -> list[Kind]:
    """One kind for each of some categories, however many cut-outs each has. All are seen from one distance."""
    pixel = draws.log_uniform(rng, style.objects.zoom) / sources.field_of_view
    categories = sources.categories
    kinds = []
    for category in rng.permutation(len(categories))[: draws.integer(rng, style.objects.kinds)]:
        count = draws.integer(rng, style.objects.variants)
        cutouts = tuple(rng.permutation(categories[category])[:count].tolist())
        lengths = np.array([max(record.width, record.height) for record in map(sources.cutout, cutouts)])
        kind = with_cutouts(sample_kind(rng, style, sources, "bank"), cutouts, sources)
        kinds.append(replace(kind, scale=lengths[0] * pixel, lengths=tuple((lengths / lengths[0]).tolist())))
    return kinds


def decoy(rng: Rng, style: Style, sources: Sources) -> Kind:
    """An unlabelled object with the same edge and shadow as labelled ones, so that those give nothing away."""
    return replace(sample_kind(rng, style, sources, "bank"), variants=1, labelled=False, raised=True)
