"""A dataset's card: the README.md that people and Hugging Face read."""

import difflib
import re
import shlex
from typing import Any

import yaml

from synthgen.render.sample import Sample
from synthgen.shards.manifest import Manifest, Split, Tally
from synthgen.shards.preview import may_be_shown

# Each list in a sample's `objects`: its element type, how deeply it nests, and its meaning.
FIELDS = {
    "bbox": ("int64", 2, "`[x, y, w, h]`, the tight box of the visible mask"),
    "amodal_bbox": ("int64", 2, "the box of the whole object, hidden and off-canvas parts included"),
    "center": ("float64", 2, "`[x, y]`, the middle of `amodal_bbox`"),
    "visibility": ("float64", 1, "the share of the object that shows"),
    "group": ("int64", 1, "shared by the copies of one type within the image"),
    "type_id": ("string", 1, "names the type across images"),
    "shape": ("string", 1, "the shape, silhouette or cut-out category"),
    "color": ("int64", 2, "RGB, 0-255"),
    "scale": ("float64", 1, "the longer side over the image side"),
    "rotation": ("float64", 1, "degrees counter-clockwise"),
    "source": ("string", 1, "the picture that the object was cut from"),
    "license": ("string", 1, "that picture's licence"),
    "amodal_mask": ("string", 1, "COCO run-length counts of the object with nothing in front of it"),
}


def whole_card(manifest: Manifest, shown: list[Sample]) -> str:
    return f"---\n{_front_matter(manifest)}---\n\n{card_text(manifest, shown)}"


def keep_edits(old: list[bytes], edited: list[bytes], new: list[bytes]) -> list[bytes]:
    """The lines of the `new` card, with the changes by which a user made the `old` one into `edited`.

    Where both change the same line, the user's stands.
    """
    added: list[list[bytes]] = [[] for _ in range(len(old) + 1)]  # before each old line, and at the end
    dropped: set[int] = set()
    for start, stop, lines in _changes(old, edited):
        added[stop] += lines
        dropped.update(range(start, stop))
    by_user = frozenset(dropped)
    for start, stop, lines in _changes(old, new):
        touched = range(start, stop) or [start - 1]  # lines that are only added follow the one before them
        if by_user.isdisjoint(touched):
            added[start] = lines + added[start] if start == stop else added[start] + lines
            dropped.update(range(start, stop))
    merged = []
    for number, line in enumerate(old):
        merged += added[number] if number in dropped else [*added[number], line]
    return merged + added[-1]


def _changes(old: list[bytes], new: list[bytes]) -> list[tuple[int, int, list[bytes]]]:
    """Each stretch `old[start:stop]` that differs, and the lines that take its place."""
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(start, stop, new[first:last]) for action, start, stop, first, last in steps if action != "equal"]


def _text(value: str) -> str:
    """Users' text, with nothing left that Markdown or HTML would act on."""
    return re.sub(r"[^\w .,/()+=?%-]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", lambda found: f"&#{ord(found[0])};", value)


def _license(name: str) -> str:
    known = re.fullmatch(r"https?://(creativecommons\.org|flickr\.com|www\.usa\.gov)/[\w./-]*", name)
    return f"<{name}>" if known else _text(name)


def _fields(manifest: Manifest) -> dict[str, tuple[str, int, str]]:
    return {name: field for name, field in FIELDS.items() if name != "amodal_mask" or manifest.recipe.amodal_masks}


def _front_matter(manifest: Manifest) -> str:
    """Without declared features, Hugging Face guesses types from five samples and silently rounds later values."""

    def plain(dtype: str, *names: str) -> list[dict[str, Any]]:
        return [{"name": name, "dtype": dtype} for name in names]

    objects = [
        {"name": name, "list": dtype if depth == 1 else {"list": dtype}}
        for name, (dtype, depth, _) in _fields(manifest).items()
    ]
    record = [
        *plain("int64", "width", "height"),
        {"name": "background", "struct": plain("string", "kind", "source", "license")},
        {"name": "objects", "struct": objects},
    ]
    images = plain("image", manifest.recipe.image_extension, "mask.png")
    files = [{"split": name, "path": f"{name}-*.tar"} for name, split in manifest.splits.items() if split.shards]
    header = {
        "pretty_name": manifest.recipe.name,
        "task_categories": ["object-detection", "image-segmentation"],
        "tags": ["synthetic", "counting", "webdataset"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {
            "features": [*images, {"name": "json", "struct": record}, *plain("string", "__key__", "__url__")]
        },
    }
    return yaml.safe_dump(header, sort_keys=False)


def card_text(
    manifest: Manifest, shown: list[Sample], picture: str = "preview.png", recipe: str = "recipe.toml"
) -> str:
    splits = {name: split for name, split in manifest.splits.items() if split.shards}
    total = sum((split.tally for split in splits.values()), Tally())
    shapes = sorted(total.shapes.items(), key=lambda item: (-item[1], item[0]))
    size, extension = manifest.recipe.size, manifest.recipe.image_extension
    lines = [
        f"# {_text(manifest.recipe.name)}",
        f"\nSynthetic {size}x{size} images of repeated objects with exact instance labels, rendered by synthgen.\n",
        *_contact_sheet(shown, picture),
        "## Statistics\n",
        "| Split | Images | MB | Mean objects | Most | Mean groups | Empty images | Over 10% hidden | Mean box side |",
        "|---|---|---|---|---|---|---|---|---|",
        *(_statistics(name, split) for name, split in splits.items()),
        "\nCommonest shapes: " + (", ".join(f"{_text(name)} {count:,}" for name, count in shapes[:12]) or "none") + ".",
        "\n## Fields\n",
        f"A sample is `KEY.{extension}`, `KEY.mask.png` (id = R + 256 G + 65536 B; 0 is background,",
        "object `i` is `i + 1`) and `KEY.json`, with `width`, `height`, `background` and these `objects` lists:\n",
        "| List | Meaning |\n|---|---|",
        *(f"| `{name}` | {meaning} |" for name, (_, _, meaning) in _fields(manifest).items()),
        "\n## Sources and licences\n",
        *(f"- {name}: {_sources(split)}" for name, split in splits.items()),
        "\n| Licence | Images that show pixels under it |\n|---|---|",
        *(f"| {_license(name)} | {count:,} |" for name, count in sorted(total.licenses.items())),
        "\nEach sample names the source and licence of its cut-outs and background. Their terms pass to the sample.",
        "\n## Limits\n",
        "- Objects are flat sprites with shading, not 3-D models: they show one side only.",
        "- A mask holds the pixels that an object covers at least half. Blur and shadows reach past it.",
        "- Things that happen to be in a background photo are not labelled.",
        "- Scenes are the same on every platform; image bytes may differ between library versions and processors.",
        "\n## Rebuild\n\n```",
        *(_command(name, split, recipe) for name, split in splits.items()),
        "```",
    ]
    return "\n".join(lines) + "\n"


def _contact_sheet(shown: list[Sample], picture: str) -> list[str]:
    if not all(map(may_be_shown, shown)):
        return [f"`{picture}` is not shown here: the licences of its source images may not allow republishing it.\n"]
    credits = {(sample.background["source"], sample.background["license"]) for sample in shown}
    for sample in shown:
        credits |= set(zip(sample.objects["source"], sample.objects["license"], strict=True))
    owed = "; ".join(f"{_text(source)} {_license(terms)}" for source, terms in sorted(credits) if terms != "CC0-1.0")
    return [f"![Samples, each beside its labels]({picture})\n", *([f"Pictured: {owed}.\n"] if owed else [])]


def _statistics(name: str, split: Split) -> str:
    tally, images = split.tally, split.written
    objects, megabytes = max(tally.objects, 1), sum(shard.bytes for shard in split.shards) / 1e6
    return (
        f"| {name} | {images:,} | {megabytes:,.0f} | {tally.objects / images:.1f} "
        f"| {tally.most_objects} | {tally.groups / images:.1f} | {tally.empty_images:,} "
        f"| {tally.partly_hidden / objects:.0%} | {tally.box_sides / objects:.0f} px |"
    )


def _sources(split: Split) -> str:
    return "; ".join(
        source.name
        if source.kind == "built-in"
        else f"the {source.kind} folder {_text(source.name)} ({source.cutouts:,} cut-outs, {source.photos:,} photos)"
        + (f", whose {_text(', '.join(source.shared))} all splits share" if source.shared else "")
        for source in split.sources
    )


def _command(name: str, split: Split, recipe: str) -> str:
    folders: list[str] = []
    for source in split.sources:
        if source.kind != "built-in":
            earlier = folders.count(f"--{source.kind}")
            folders += [f"--{source.kind}", f"{source.kind.upper()}_DIR{earlier + 1 if earlier else ''}"]
    command = "inshape" if [source.name for source in split.sources] == ["procedural shapes"] else "coco-repeat"
    options = f"--split {name} --n {split.samples} --seed {split.seed} --shard-size {split.shard_size} --out OUT"
    return shlex.join(["synthgen", command, "--recipe", recipe, *folders, *options.split()])
