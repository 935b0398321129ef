"""Labels from a metadata.csv, the table that the Hub's image folders use: a file name and a label on each row."""

import csv
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from space_demo.errors import SpaceError
from space_demo.naming.matching import words
from space_demo.naming.typed import tidy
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
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            if columns := next(filter(None, map(_columns, reader)), None):
                file, label = columns
                return [(reader.line_num, _cell(row, file), _cell(row, label)) for row in reader if _cell(row, file)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise SpaceError(f"{METADATA_FILE} could not be read. Save it again as “CSV UTF-8”.") from error
    return None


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
