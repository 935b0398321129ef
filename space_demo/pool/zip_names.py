"""The names in a zip. Windows writes them in its own language's code page, and does not say which."""

import re
from collections.abc import Sequence
from contextlib import suppress
from zipfile import ZipInfo

import chardet

_UTF8_FLAG = 0x800
_MADE_ON_UNIX = 3
_WESTERN = "cp850"
_CODE_PAGES = {
    _WESTERN: "Western",
    "cp866": "Cyrillic",
    "cp932": "Japanese",
    "gb18030": "simplified Chinese",
    "big5hkscs": "traditional Chinese",
    "cp949": "Korean",
}


def read_names(members: Sequence[ZipInfo]) -> tuple[list[str], str]:
    """Each member's name and, if their encoding had to be guessed, a note that says so."""
    unmarked = {member: member.orig_filename.encode("cp437") for member in members if _is_unmarked(member)}
    if not unmarked:
        return [member.filename for member in members], ""
    encoding = _encoding_of(b"\n".join(unmarked.values()))
    guessed = {member: name.decode(encoding, "replace") for member, name in unmarked.items()}
    names = [guessed.get(member, member.filename) for member in members]
    if encoding == "utf-8" and all(member.create_system == _MADE_ON_UNIX for member in unmarked):  # as macOS writes
        return names, ""
    return names, (
        f"The zip does not say how its names are encoded. They were read as {_CODE_PAGES.get(encoding, 'UTF-8')}, as in"
        f" “{next(iter(guessed.values()))}”. If that is garbled, so are the labels: zip it again with names in UTF-8."
    )


def _is_unmarked(member: ZipInfo) -> bool:
    """zipfile reads such a name as cp437, which loses no byte, unless the zip gives it in Unicode as well."""
    has_unicode_too = member.filename.replace("\\", "/") != member.orig_filename.replace("\\", "/")
    return not (member.flag_bits & _UTF8_FLAG or has_unicode_too or member.filename.isascii())


def _encoding_of(names: bytes) -> str:
    with suppress(UnicodeDecodeError):
        names.decode("utf-8")
        return "utf-8"
    words = [word for word in re.findall(rb"[A-Za-z\x80-\xff]+", names) if not word.isascii()]
    letters = b"".join(dict.fromkeys(words))
    if sum(letter < 128 for letter in letters) > len(letters) / 2:  # chardet takes "piña" for Chinese
        return _WESTERN
    guess = chardet.detect(names, include_encodings=_CODE_PAGES, no_match_encoding=_WESTERN, compat_names=False)
    return guess["encoding"] or _WESTERN
