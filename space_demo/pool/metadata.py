"""Labels from a metadata.csv, the table that the Hub's image folders use: a file name and a label on each row."""

import csv
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from space_demo.errors import SpaceError
from space_demo.naming.matching import words
from space_demo.naming.typed import tidy
from space_demo.pictures import SUFFIXES
from space_demo.pool.labels import label_of

METADATA_FILE = "metadata.csv"
_FILE_COLUMNS = ("filename", "file", "filepath", "imagepath", "path", "image", "imageid")
_LABEL_COLUMNS = ("label", "labels", "labelname", "class", "classname", "category")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")


def read_metadata(table: Path, pictures: Collection[Path], notes: list[str]) -> dict[Path, str]:
    """The labels of those pictures that the table lists. What could not be used is said in `notes`."""
    rows = _rows(table)
    if rows is None:
        notes.append(f"{METADATA_FILE} was not used: it has no columns named “file_name” and “label”.")
        return {}
    if not rows:
        notes.append(f"{METADATA_FILE} was not used: it has no rows below its header.")
    known = _by_name(table.parent, pictures)
    labels: dict[Path, str] = {}
    unknown = []
    for line, file, cell in rows:
        if not (found := known.get(_key(file), [])):
            unknown.append(file)
            continue
        found = [path for path in found if path == table.parent / file] or found
        if len(found) > 1:
            raise SpaceError(f"Line {line} of {METADATA_FILE} names “{file}”, which fits {len(found)} pictures.")
        label = _label(cell)
        if label and labels.setdefault(found[0], label) != label:
            raise SpaceError(f"Line {line} of {METADATA_FILE} gives “{file}” a second label. Keep one row for it.")
    if unknown:
        notes.append(f"Rows of {METADATA_FILE} that name no picture here: {len(unknown)}, such as “{unknown[0][:80]}”.")
    return labels


def _rows(table: Path) -> list[tuple[int, str, str]] | None:
    """Each row's line, file and label, below the first row that names both columns."""
    try:
        lines = table.read_text("utf-8-sig").splitlines(keepends=True)
        for delimiter in ",;\t|":
            rows = _numbered(lines, delimiter)
            if columns := next(filter(None, (_columns(row) for _, row in rows)), None):
                return [_entry(line, row, *columns) for line, row in rows if _cell(row, columns[0])]
    except (UnicodeDecodeError, csv.Error) as error:
        raise SpaceError(f"{METADATA_FILE} could not be read. Save it again as “CSV UTF-8”.") from error
    return None


def _numbered(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with its first line. A quote that is left open would swallow the rows after it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first = 0
    for row in reader:
        if len(spanned := lines[first : reader.line_num]) > 1:
            try:
                list(csv.reader(spanned, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise _open_quote(first + 1) from error
        yield first + 1, row
        first = reader.line_num


def _entry(line: int, row: list[str], *columns: int) -> tuple[int, str, str]:
    file, label = (_cell(row, column) for column in columns)
    if "\n" in file or any(suffix in label.partition("\n")[2].lower() for suffix in SUFFIXES):
        raise _open_quote(line)  # and a second stray quote closed it
    return line, file, label


def _open_quote(line: int) -> SpaceError:
    return SpaceError(
        f'Line {line} of {METADATA_FILE} opens a quote (") and does not close it. Close it, or remove it.'
    )


def _columns(header: list[str]) -> list[int] | None:
    names = ["".join(words(cell)) for cell in header]
    found = [[names.index(name) for name in wanted if name in names] for wanted in (_FILE_COLUMNS, _LABEL_COLUMNS)]
    return [places[0] for places in found] if all(found) else None


def _cell(row: list[str], column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def _label(cell: str) -> str:
    if cell.lower() in _BLANKS:
        return ""
    return f"class {cell}" if cell.isdecimal() else label_of(" ".join(cell.replace("/", " ").split())) or tidy(cell)


def _by_name(folder: Path, pictures: Collection[Path]) -> dict[str, list[Path]]:
    """A row may give a picture's path from the table's folder or its name alone, with or without the suffix."""
    known = defaultdict(list)
    for path in pictures:
        if path.is_relative_to(folder):
            relative = path.relative_to(folder)
            for key in {_key(str(name)) for name in (relative, relative.with_suffix(""), path.name, path.stem)}:
                known[key].append(path)
    return known


def _key(file: str) -> str:
    return unicodedata.normalize("NFC", PurePosixPath(file.replace("\\", "/")).as_posix()).casefold()
