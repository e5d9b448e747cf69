"""The hidden folder in which a project is saved. docs/page.md describes it."""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from synthgen.common.errors import InputError
from training.annotations.documents import Outlines, Settings, Sheet, as_json

HOME = ".repeats"
DATABASE = "project.sqlite"
FORMAT_VERSION = 1
SETTINGS = ""  # the name of the project's own document, which no picture can have
_KEPT_STEPS = 1000
_SCHEMA = f"""
BEGIN;
CREATE TABLE documents (name BLOB PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE steps (id INTEGER PRIMARY KEY, label TEXT NOT NULL, undone INTEGER NOT NULL, other BLOB NOT NULL);
CREATE TABLE notes (name BLOB PRIMARY KEY, json BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_TO_UNDO = "FROM steps WHERE NOT undone ORDER BY id DESC LIMIT 1"
_TO_REDO = "FROM steps WHERE undone ORDER BY id LIMIT 1"


class Step(NamedTuple):
    label: str
    pictures: list[str]  # those that it changed


class Store:
    """Each change is one transaction, so a kill leaves all of it or nothing. Threads may share a store.

    A step holds the `other` state of the documents that it changed. Undo and redo both swap that with the present one.
    Notes hold what can be worked out again.
    """

    def __init__(self, folder: Path) -> None:
        self.home = folder / HOME
        self._path, self._lock = self.home / DATABASE, threading.RLock()
        self.editing = threading.RLock()  # for callers to hold from reading a document until they have changed it
        with self._explained():
            self._database = sqlite3.connect(self._path, check_same_thread=False)
        with self._transaction() as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(f"{self._path}: has format version {version}, which needs a newer synthgen")
            if not version:
                database.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def settings(self) -> Settings:
        return self._typed(self._read("documents", SETTINGS) or {}, Settings)

    def sheet(self, name: str) -> Sheet:
        return self._typed(self._read("documents", name) or {}, Sheet)

    def names(self) -> list[str]:
        """Of the pictures that have a sheet."""
        with self._transaction() as database:
            return sorted(os.fsdecode(name) for (name,) in database.execute("SELECT name FROM documents") if name)

    def change(self, label: str | None, documents: Mapping[str, Sheet | Settings]) -> None:
        """Save documents by name, as one step that can be undone; without a label, as no step."""
        try:
            plain = {name: json.loads(as_json(document)) for name, document in documents.items()}
            for name, document in documents.items():
                msgspec.convert(plain[name], type(document))
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            raise InputError(f"cannot {label}: {error}") from None
        with self._transaction() as database:
            before = self._swap(plain)
            if label and before != plain:
                database.execute("DELETE FROM steps WHERE undone")
                step = database.execute("INSERT INTO steps VALUES (NULL, ?, 0, ?)", (label, _packed(before)))
                database.execute("DELETE FROM steps WHERE id <= ? - ?", (step.lastrowid, _KEPT_STEPS))

    def undo(self) -> Step | None:
        return self._turn(_TO_UNDO)

    def redo(self) -> Step | None:
        return self._turn(_TO_REDO)

    def next_steps(self) -> list[str | None]:
        """The labels of what undo and redo would do."""
        with self._transaction() as database:
            rows = [database.execute(f"SELECT label {which}").fetchone() for which in (_TO_UNDO, _TO_REDO)]
        return [row and row[0] for row in rows]

    def note(self, name: str) -> Any:
        return self._read("notes", name)

    def set_note(self, name: str, value: Any) -> None:
        with self._transaction():
            self._write("notes", name, value)

    def outlines_file(self, key: str) -> Path:
        return self.home / "outlines" / f"{key}.json"

    def outlines(self, key: str) -> Outlines:
        path = self.outlines_file(key)
        try:
            return msgspec.json.decode(path.read_bytes(), type=Outlines)
        except msgspec.DecodeError:
            raise InputError(f"{path}: is damaged; delete it, and the picture is counted again") from None

    def _turn(self, which: str) -> Step | None:
        with self._transaction() as database:
            if not (row := database.execute(f"SELECT id, label, other {which}").fetchone()):
                return None
            id, label, other = row
            before = self._swap(json.loads(zlib.decompress(other)))
            database.execute("UPDATE steps SET undone = NOT undone, other = ? WHERE id = ?", (_packed(before), id))
        return Step(label, [name for name in before if name != SETTINGS])

    def _swap(self, documents: dict[str, Any]) -> dict[str, Any]:
        before = {name: self._read("documents", name) or {} for name in documents}
        for name, document in documents.items():
            self._write("documents", name, document)
        return before

    def _read(self, table: str, name: str) -> Any:
        with self._lock, self._explained():
            row = self._database.execute(f"SELECT json FROM {table} WHERE name = ?", (os.fsencode(name),)).fetchone()
        return row and json.loads(row[0])

    def _write(self, table: str, name: str, value: Any) -> None:
        self._database.execute(f"REPLACE INTO {table} VALUES (?, ?)", (os.fsencode(name), as_json(value)))

    def _typed(self, plain: Any, kind: type) -> Any:
        with self._explained():
            return msgspec.convert(plain, kind)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._database:
            yield self._database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.ValidationError) as error:
            raise InputError(f"{self._path}: cannot be used ({error})") from None


def _packed(documents: dict[str, Any]) -> bytes:
    return zlib.compress(as_json(documents), 1)
