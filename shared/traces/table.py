"""A CSV file as people save it. Every complaint names the line, the column and the value."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from gpuweave.shared.errors import GpuweaveError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_MISSING = ("", "nan", "n/a", "#n/a", "na", "null", "none", "-")

_PLAIN = re.compile(r"\+?\d{1,18}([.,]\d{0,18})?([eE]\+?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"([1-9]\d{0,2}([ \xa0\u202f'\u2019_,.])\d{3}(?:\2\d{3}){0,5})([.,]0{1,2})?")


class TraceError(GpuweaveError):
    pass


class Row(NamedTuple):
    path: Path
    line: int
    cells: dict[str, str]
    delimiter: str

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def has(self, column: str) -> bool:
        return self.text(column).casefold() not in _MISSING

    def number(self, column: str, least: int, most: int, hint: str = "") -> int:
        text = self.text(column)
        if grouped := _GROUPED.fullmatch(text):
            whole, mark, decimals = grouped.groups()
            text = whole.replace(mark, "")
            # Where commas part the columns, the decimal mark is the point.
            may_be_decimal = mark == "." or (mark == "," and self.delimiter != ",")
            if may_be_decimal and whole.count(mark) == 1 and not decimals:
                raise self.error(column, f"'{mark}' may mark thousands or decimals. Leave it out")
        if _PLAIN.fullmatch(text):
            value = Decimal(text.replace(",", "."))
            if least <= value <= most and value == int(value):
                return int(value)
        raise self.error(column, f"write a whole number from {least} to {most}{hint}")

    def error(self, column: str, fix: str) -> TraceError:
        text = self.text(column)
        value = repr(text[:80]) if text else "empty"
        return TraceError(f"{self.path}, line {self.line}: {column} is {value}: {fix}")


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    """The rows below the header, less blank ones, comments and repeats of the header."""
    text = _read_text(path)
    delimiter, header_line, header = _find_header(path, text, required)
    for column in (*required, *optional):
        if header.count(column) > 1:
            raise TraceError(f"{path}, line {header_line}: two columns are named {column}")
    for line, cells in _records(path, text, delimiter):
        if line <= header_line or cells[0].startswith("#"):
            continue
        if _column_name(cells[0]) == header[0] and list(map(_column_name, cells)) == header:
            continue
        if any(cells[len(header) :]):
            raise TraceError(
                f"{path}, line {line}: {len(cells)} values under {len(header)} columns. "
                f"Remove the extra ones, or put quotes around a value that holds {delimiter!r}"
            )
        yield Row(path, line, dict(zip(header, cells, strict=False)), delimiter)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TraceError(f"{path} is not UTF-8 text. Save it as CSV UTF-8") from error


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(delimiter in cell and "\n" in cell for cell in record):
                raise csv.Error("a quoted value runs over other rows")
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TraceError(f"{path}, line {line}: {error}. Look for an unclosed quote") from error


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter and the early row that, together, name the most required columns."""
    missing = list(required)
    for delimiter in _DELIMITERS:
        records = _records(path, text, delimiter)
        with suppress(TraceError):
            for _, (line, cells) in zip(range(_HEADER_WITHIN_ROWS), records, strict=False):
                header = list(map(_column_name, cells))
                missing = min(missing, [name for name in required if name not in header], key=len)
                if not missing:
                    return delimiter, line, header
    raise TraceError(
        f"{path} has no column named {', '.join(missing)}. "
        f"Begin it with a header such as: {','.join(required)}"
    )


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.casefold()))
