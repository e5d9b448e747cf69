"""Validated settings from TOML files and KEY=VALUE overrides, for recipes and training presets alike."""

import difflib
import json
import math
import tomllib
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from synthgen.common.errors import OVERWRITE_ADVICE, InputError, Keyword

Table = dict[str, Any]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings."""


S = TypeVar("S", bound=Section)


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not UTF-8 TOML: {error}") from None


def parse_assignment(assignment: str) -> Table:
    """Turn `a.b=1` into `{"a": {"b": 1}}`. A value that is not TOML is a string."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError("expected KEY=VALUE")
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value


def override(settings: S, changes: Table, origin: str) -> S:
    """Return `settings` with `changes` laid over it. `origin` names the file or table in errors."""
    try:
        return _override(settings, changes)
    except InputError as error:
        raise error.within(origin) from None


def _override(settings: S, changes: Table) -> S:
    try:
        merged = _merge(msgspec.to_builtins(settings), changes, inspect.type_info(type(settings)), "")
        return msgspec.convert(merged, type(settings))
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None


def assign(settings: S, assignments: Iterable[str]) -> S:
    for assignment in assignments:
        try:
            settings = _override(settings, parse_assignment(assignment))
        except InputError as error:
            raise error.within(Keyword("overrides"), f" {assignment}") from None
    return settings


def require_same(result: Path, old: Table, new: Table, keywords: Container[str] = ()) -> None:
    """Refuse to go on with a `result` that was made with other settings. `keywords` are keys that name arguments."""
    for key in old | new:
        # Through JSON, so that settings in memory compare equal to stored ones.
        before, now = json.loads(json.dumps(msgspec.to_builtins([old.get(key), new.get(key)])))
        if found := _difference(before, now):
            name = Keyword(key) if key in keywords else key
            raise InputError(f"{result}: was made with ", name, f"{found}; ", *OVERWRITE_ADVICE)


def _difference(old: Any, new: Any, path: str = "") -> str | None:
    """The first place in which two nested tables differ, as `.key.key = old, not new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        inner = (_difference(old.get(key), new.get(key), f"{path}.{key}") for key in old | new)
        return next(filter(None, inner), None)
    return None if old == new else f"{path} = {_shown(old)}, not {_shown(new)}"


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)


def _merge(old: Any, new: Any, schema: inspect.Type, path: str) -> Any:
    if isinstance(new, float) and not math.isfinite(new):
        raise InputError(f"`{path}` must be a finite number")
    if isinstance(schema, inspect.StructType) and isinstance(new, dict):
        fields = {field.name: field.type for field in schema.fields}
        prefix = f"{path}." if path else ""
        _check_names(new, _dotted_names(schema), prefix)
        return old | {key: _merge(old[key], value, fields[key], prefix + key) for key, value in new.items()}
    if isinstance(schema, inspect.TupleType):
        # A single number is a range that always gives that number.
        span = list(new) if isinstance(new, list | tuple) else [new] * len(schema.item_types)
        if len(span) == 2 and all(isinstance(end, int | float) for end in span) and not span[0] <= span[1]:
            raise InputError(f"`{path}` must be [low, high], not {span}")
        return span
    if isinstance(schema, inspect.DictType) and isinstance(schema.key_type, inspect.LiteralType):
        names = [new] if isinstance(new, str) else new
        weights = dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else names
        if isinstance(weights, dict):
            _check_names(weights, [str(name) for name in schema.key_type.values], f"{path}.")
            if not any(weights.values()):
                raise InputError(f"`{path}` needs at least one weight above 0")
        return weights
    if isinstance(schema, inspect.DictType) and isinstance(new, dict):
        # Named styles, their sections and their keys add to those there. A key's value, weights too, is replaced.
        return _deep_union(old, new, 3)
    if isinstance(schema, inspect.LiteralType):
        _check_names([str(new)], [str(name) for name in schema.values], f"{path}.")
    return new


def _deep_union(old: Any, new: Any, depth: int) -> Any:
    if depth and isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _deep_union(old.get(key), value, depth - 1) for key, value in new.items()}
    return new


def _dotted_names(schema: inspect.StructType) -> list[str]:
    names = [field.name for field in schema.fields]
    for field in schema.fields:
        if isinstance(field.type, inspect.StructType):
            names += [f"{field.name}.{name}" for name in _dotted_names(field.type)]
    return names


def _check_names(given: Iterable[str], known: list[str], prefix: str) -> None:
    direct = [name for name in known if "." not in name]
    for name in given:
        if name in direct:
            continue
        by_last_part = {full.rpartition(".")[2]: full for full in reversed(known)}
        close = difflib.get_close_matches(name, by_last_part, n=1)
        hint = f"did you mean `{prefix}{by_last_part[close[0]]}`?" if close else f"choose from {', '.join(direct)}"
        raise InputError(f"unknown name `{prefix}{name}`; {hint}")
