"""CSV that spreadsheets open safely."""

import csv
import io
import math
from collections.abc import Iterable


def csv_text(header: list[str], rows: Iterable[Iterable[object]]) -> bytes:
    return csv_rows([header, *rows])


def csv_rows(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> object:
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        # A sum of raw values is exact, and keeps all its digits.
        return int(value) if value.is_integer() and abs(value) < 2**53 else f"{value:.7g}"
    # A spreadsheet would run a file or group name that starts like a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value
