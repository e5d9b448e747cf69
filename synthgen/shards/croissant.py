"""A dataset folder in the MLCommons Croissant 1.0 vocabulary."""

import json
from typing import Any

from synthgen.shards.manifest import Manifest

_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform "
    "equivalentProperty"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant(manifest: Manifest) -> str:
    recipe = manifest.recipe
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    members = {
        "image": (
            f"*[0-9].{recipe.image_extension}",
            "image/png" if recipe.lossless else "image/jpeg",
            "sc:ImageObject",
        ),
        "mask": ("*.mask.png", "image/png", "sc:ImageObject"),
        "labels": ("*.json", "text/plain", "sc:Text"),
    }
    files = [
        _node("FileObject", shard.name, contentUrl=shard.name, encodingFormat="application/x-tar", sha256=shard.sha256)
        for shard in shards
    ]
    inside = [{"@id": shard.name} for shard in shards]
    record_sets = []
    for name, (pattern, media, data_type) in members.items():
        files.append(_node("FileSet", f"{name}-files", containedIn=inside, encodingFormat=media, includes=pattern))
        key = _field(name, "key", "sc:Text", "filename", transform={"regex": r"^([^.]+)\..*$"})
        record_sets.append(_node("RecordSet", name, field=[key, _field(name, "content", data_type, "content")]))
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": recipe.name,
        "description": "Synthetic images of repeated objects with instance masks and labels, rendered by synthgen.",
        "license": sorted({name for shard in shards for name in shard.tally.licenses}),
        "version": f"{manifest.format_version}.{manifest.renderer}.0",
        "distribution": files,
        "recordSet": record_sets,
    }
    return json.dumps(document, indent=1)


def _node(kind: str, name: str, **properties: Any) -> dict[str, Any]:
    return {"@type": f"cr:{kind}", "@id": name, "name": name, **properties}


def _field(member: str, name: str, data_type: str, file_property: str, **more: Any) -> dict[str, Any]:
    source = {"fileSet": {"@id": f"{member}-files"}, "extract": {"fileProperty": file_property}, **more}
    return _node("Field", f"{member}/{name}", dataType=data_type, source=source)
