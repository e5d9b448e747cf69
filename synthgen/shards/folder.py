"""Which files of a folder are a dataset's, and the ones that describe it: card, contact sheet, recipe and Croissant."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from synthgen.common.drawing import encode_picture
from synthgen.common.errors import InputError
from synthgen.common.folders import OutputFolder, ResultKind, begins_with
from synthgen.plan.recipe import Recipe, load_recipe, recipe_toml
from synthgen.shards import manifest as manifests
from synthgen.shards.card import keep_edits, whole_card
from synthgen.shards.croissant import croissant
from synthgen.shards.dataset import Dataset
from synthgen.shards.manifest import read_manifest
from synthgen.shards.preview import SHEET_WIDTHS, choose_samples, draw_preview
from synthgen.shards.tars import is_shard

CARD, PREVIEW, RECIPE, CROISSANT = "README.md", "preview.png", "recipe.toml", "croissant.json"
_PLAIN_CARD = "card.md"  # a note: the card as we last wrote it, against which a user's edits show


def _dataset_files(folder: Path) -> Iterator[str]:
    yield from (path.name for path in folder.glob("*.tar") if is_shard(path))
    if not begins_with(folder / manifests.NAME, rb"\W*format_version\W+\d+\W+renderer"):
        return
    yield from (manifests.NAME, CARD)  # the card is never lost, since its edits are carried over
    if begins_with(folder / CROISSANT, rb'\{\n "@context": \{\n  "@language"'):
        yield CROISSANT
    with suppress(InputError):
        manifest = read_manifest(folder)
        yield from (shard.name for split in manifest.splits.values() for shard in split.shards)
        sheets = [PREVIEW, *(f"preview-{split}.png" for split in manifest.splits)]
        yield from (name for name in sheets if _is_sheet(folder / name))
        if _holds_recipe(folder / RECIPE, manifest.recipe):
            yield RECIPE


DATASET = ResultKind("dataset", _dataset_files, index=(manifests.NAME,), unrecorded=("*.tar", manifests.NAME, CARD))


def _is_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as picture:
        return picture.width in SHEET_WIDTHS
    return False


def _holds_recipe(path: Path, recipe: Recipe) -> bool:
    with suppress(InputError, OSError):
        return load_recipe(file=path) == recipe
    return False


def description_names(folder: OutputFolder, recipe: Recipe) -> list[str]:
    """The files that `describe` will write. A user's own recipe.toml stays, if it is the recipe in use."""
    is_users = _holds_recipe(folder.path / RECIPE, recipe) and not folder.owns(RECIPE)
    return [CARD, PREVIEW, CROISSANT] if is_users else [CARD, PREVIEW, CROISSANT, RECIPE]


def note_plain_card(folder: OutputFolder) -> None:
    """Where no note says what we wrote in the card, work that out from the dataset, before the dataset changes."""
    note = folder.path / folder.note(_PLAIN_CARD)
    if note.exists() or not begins_with(folder.path / CARD, rb"\W*---"):
        return
    with suppress(InputError):
        dataset = Dataset(folder.path)
        try:
            shown = choose_samples(dataset)
        except InputError:  # a damaged shard, which costs only the line of credits
            shown = []
        folder.write(folder.note(_PLAIN_CARD), whole_card(dataset.manifest, shown).encode())


def describe(folder: OutputFolder) -> None:
    """Stage the files that describe the dataset in `folder.work`."""
    dataset = Dataset(folder.work)
    manifest, shown = dataset.manifest, choose_samples(dataset)
    card = whole_card(manifest, shown).encode()
    contents = {
        CARD: _with_users_edits(folder, card),
        PREVIEW: encode_picture(draw_preview(shown), ".png"),
        CROISSANT: croissant(manifest).encode(),
        RECIPE: recipe_toml(manifest.recipe).encode(),
    }
    folder.stage_all({name: contents[name] for name in description_names(folder, manifest.recipe)})
    folder.stage_all({folder.note(_PLAIN_CARD): card})


def _with_users_edits(folder: OutputFolder, card: bytes) -> bytes:
    """As bytes, so that a user's lines stay as they are in any encoding."""
    path, note = folder.path / CARD, folder.path / folder.note(_PLAIN_CARD)
    if not path.exists():
        return card
    present = path.read_bytes()
    old = note.read_bytes().splitlines() if note.exists() else []
    merged = keep_edits(old, present.splitlines(), card.splitlines())
    return present if merged == present.splitlines() else b"\n".join(merged) + b"\n"
