"""The CSV tables of many pictures."""

from typing import IO, Literal

from training.common.tables import csv_rows
from training.measuring.records import Records


def write_table(file: IO[bytes], records: Records, which: Literal["counts", "objects", "regions"]) -> None:
    """One table of all the pictures. A picture with fewer channels than the others has empty cells."""
    columns = list(dict.fromkeys(column for record in records() for column in getattr(record, which)))
    file.write(csv_rows([["image", *columns]]))
    for record in records():
        table = getattr(record, which)
        blank = [None] * len(table[columns[0]])
        rows = zip(*(table.get(column, blank) for column in columns), strict=True)
        file.write(csv_rows([record.name, *row] for row in rows))
