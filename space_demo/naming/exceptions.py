"""A list with exceptions in it: "dogs except poodles" → erase dog, keep poodle.

Where a name could be on either side, we ask. To guess would be to erase what was meant to stay, or the reverse.
"""

import re
from collections.abc import Sequence

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.naming import lexicon
from space_demo.naming.typed import read_names, rejoined

_ALWAYS = (
    r"except(?:ing| for)?|excl(?:uding|ude|\.)|with the exception of|other than|rather than|instead of"
    r"|(?:apart|aside) from|besides|save for|barring|sparing|leaving(?: out)?|leave out|unless it(?: is|['’]s)"
    r"|(?:but )?(?:do not|don['’]?t) (?:erase|forget|remove|touch)|(?:but )?not (?:including|counting)"
    r"|but(?: not| no| keep| spare| leave| without)?"
)
_SOMETIMES = r"not|no|without|w/o|minus|keep(?:ing)?"  # they stand in names too: "no entry sign", "man without a hat"
# Any space may be a line's end, since a command hands its words over one a line.
_WORDING = re.compile(
    rf"(?<![\w'’])(?<!\w-)(?:{_ALWAYS}|(?P<sometimes>{_SOMETIMES}))(?![\w'’]|-\w):?".replace(" ", r"\s+"), re.IGNORECASE
)
_BREAK_BEFORE = re.compile(r"(?:[,;.(\[\n–—]|\s-|\band|\bwhile)[ \t]*$", re.IGNORECASE)
_LEAD_IN = re.compile(r"(?:[\s,(\[–—-]|\b(?:and|while)\b){1,20}\Z", re.IGNORECASE)
_BRACKET_END = re.compile(r"(?:[^()\[\]]|\([^()]*\))*+([)\]])")
_SENTENCE_END = re.compile(r";|\. |(?<!,)\n")
_PARAGRAPH_END = re.compile(r";|\n\s*\n")
_NOR = re.compile(r"\bn?or\b", re.IGNORECASE)
_ANYTHING = ("everything", "anything", "thing", "things")


def split_exceptions(text: str) -> tuple[str, list[str]]:
    """The list of what to erase, and the names that are excepted from it."""
    wordings = find_wordings(text)
    if not wordings:
        return text, []
    starts, ends = [found.start() for found in wordings], [found.end() for found in wordings]
    head, *tails = (_LEAD_IN.sub("", text[a:b]) for a, b in zip([0, *ends], [*starts, len(text)], strict=True))
    if any(tail.lstrip(" \r").startswith("\n") for tail in tails):
        head, *tails = (rejoined(part.split("\n")) for part in (head, *tails))
    head += ")" * (head.count("(") - head.count(")"))  # "crane (bird, not machine)"
    erased = [name for name in read_names(head) if name.lower() not in _ANYTHING]
    kept: list[str] = []
    for wording, tail, next_tail in zip(wordings, tails, [*tails[1:], ""], strict=True):
        said = " ".join(wording[0].rstrip(":").split())
        clause, rest, bracketed = _clause(text[: wording.start()], tail)
        names, later = list(read_names(_NOR.sub("or", clause))), list(read_names(rest))
        if not erased or not names:
            raise SpaceError(f"Name what to erase before “{said}”, and what to keep after it: “dogs except poodles”.")
        if len(names) > 1 and not later and _is_kind(_first_name(next_tail), names[-1:]):
            later = [names.pop()]  # "dogs except poodles, cats except kittens"
        doubtful = [name for name in later[:1] if not bracketed and _is_kind(name, erased)]
        doubtful += [name for name in names if _is_kind(name, kept)]  # an exception to an exception
        if not bracketed and not _NOR.search(clause):
            doubtful += [name for name in names if not _is_kind(name, erased) and not _is_like(name, names[0])]
        if doubtful:
            raise SpaceError(
                f"Is “{doubtful[0]}” to be erased or kept? Put the exceptions in brackets, "
                "as in “dogs (except poodles, pugs), cats”, or name them to keep."
            )
        kept += names
        erased += later
    return "\n".join(erased), kept


def find_wordings(text: str) -> list[re.Match[str]]:
    """Each "except", or other words to that effect."""
    found = list(_WORDING.finditer(text))
    LIMITS.check("kept_concepts", len(found), "The list of exceptions")
    return [wording for wording in found if not wording["sometimes"] or _excepts(wording)]


def _excepts(wording: re.Match[str]) -> bool:
    """Whether a word such as "no" starts an exception here, and is not part of a name."""
    reach = LIMITS.concept_characters
    before, after = wording.string[: wording.start()][-reach:], wording.string[wording.end() :][:reach]
    word, name = wording["sometimes"], _first_name(after)
    if _is_kind(name, list(read_names(before))):
        return True
    has_break = bool(_BREAK_BEFORE.search(before))
    ends_a_name = after.lstrip(" ")[:1] in ",;\r\n" and not has_break and not wording[0].endswith(":")  # "castle keep"
    is_title = word.istitle() and name[:1].isupper() and not lexicon.knows(name)
    if not name or ends_a_name or is_title or re.search(r"\bsigns?$", name, re.IGNORECASE):
        return False
    return has_break or word.lower() == "not" or (not before and lexicon.knows(name))


def _clause(before: str, tail: str) -> tuple[str, str, bool]:
    """The stretch that an exception covers, the rest, and whether brackets say where it ends."""
    if sum(map(before.count, "([")) > sum(map(before.count, ")]")):
        closed = _BRACKET_END.match(tail)
        return (tail[: closed.start(1)], tail[closed.end() :], True) if closed else (tail, "", True)
    list_follows = tail.lstrip(" \r").startswith("\n")
    clause, *rest = (_PARAGRAPH_END if list_follows else _SENTENCE_END).split(tail.strip(), maxsplit=1)
    return clause, "".join(rest), False


def _first_name(text: str) -> str:
    return next(read_names(re.split(r"[)\]]", text)[0]), "")


def _is_kind(name: str, categories: Sequence[str]) -> bool:
    return any(lexicon.is_a(name, category) for category in categories)


def _is_like(name: str, other: str) -> bool:
    """Of one category, or both unknown: "mango but not papaya and peach"."""
    return lexicon.ancestors(name)[:1] == lexicon.ancestors(other)[:1]
