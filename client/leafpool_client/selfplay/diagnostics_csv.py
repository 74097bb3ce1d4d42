"""The diagnostics of a shard as lines of a CSV file, which is safe to open in a spreadsheet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from leafpool_client.selfplay.arrays import format_each
from leafpool_client.selfplay.diagnostics import DIAGNOSTICS

CSV_SOURCES = ("game", "seed", "winner", "rule", "diagnostics")  # the shard columns that it needs

_LINE_END = "\r\n"
# A spreadsheet would take the first kind for a formula, and the other for a number or a date.
_NOT_KEPT_AS_TEXT = re.compile(r"[\s=+\-@].*|[\d.][\d\s.,:/%eE+\-]*", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def csv_header() -> bytes:
    names = [*CSV_SOURCES[:-1], *(field.name for field in DIAGNOSTICS)]
    return (",".join(names) + _LINE_END).encode()


def csv_rows(shard: pa.Table) -> bytes:
    """Return one line for each game."""
    # Arrow's own CSV writer quotes all text, and writes 4.0 as 4.
    columns = shard.select(CSV_SOURCES).flatten().columns
    cells = [_cells(column.combine_chunks()) for column in columns]
    lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    return _LINE_END.join([*lines.to_pylist(), ""]).encode()


def _cells(column: pa.Array) -> pa.StringArray:
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    return format_each(column, _number_cell if pa.types.is_floating(column.type) else _text_cell)


def _number_cell(number: float) -> str:
    return repr(round(number, 4))


def _text_cell(text: str) -> str:
    if _NOT_KEPT_AS_TEXT.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
