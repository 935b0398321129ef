"""From a list as somebody typed it to its names: "1. a Mango & 🥑" → mango, avocado."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import emoji

from space_demo.assets import asset
from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.naming import lexicon
from space_demo.naming.matching import singular, spelling, split_sense, words

_LINE_END = re.compile(r"[;\n\r\t؛|•。]|(?<=[a-z]{3})(?<!Prof)(?<!Capt)\. ")
_JOINT = re.compile(r"(\s*[,、،&/]\s*|\s+(?:and|or|\+)\s+)(?![^()]{0,80}\))", re.IGNORECASE)  # but not in brackets
_MARKER = r"(?:\(?\d{1,3}[.):](?!\d)|\(?[a-z]\))"  # of a numbered or lettered list
_FILLER = re.compile(
    r"(?:an?|the|all|any|every|some|my|of|and|or|also|please|erase|forget|remove"
    r"|(?:kind|type|sort|photo|picture|image)s? of) (?=.*\w)",
    re.IGNORECASE,
)
_LITTLE_WORD = re.compile(r"(?!A$)(?i:an?|the|all|any|every|some|my|of|and|or|also|please|erase|forget|remove)")
_LINE_OF_A_JOINT = re.compile(r"\n(of|and|or|&)\n", re.IGNORECASE)  # a command hands its words over one a line
_COUNT = re.compile(r"(?:\d{1,2}(?= .*s$)|two|three|four|five|many|several) ", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:[JS]r|Inc|Ltd|D\.? ?C|Ph\.?D|II|III|IV)\.?", re.IGNORECASE)  # follows a comma within a name
_ABBREVIATED = re.compile(r"(?:\b[JS]r|\bInc|\bLtd|\.\w)$", re.IGNORECASE)
_AROUND = " .,:!?\"'“”‘’«»`•*[]{}–—"
_MOST_PARTS = 3  # in one name: "rock, paper, scissors"


def read_names(text: str) -> Iterator[str]:
    """Each name in the text, in order, repeats included."""
    for line in _lines(text):
        for part in _parts(line):
            LIMITS.check("concept_characters", len(part), f"The concept “{part[:20]}…”")
            name = _name(part)
            if words(name) and spelling(name) != "etc" and not _LITTLE_WORD.fullmatch(name):
                yield name
            elif any(unicodedata.category(character) in ("So", "Sc") for character in name):
                raise SpaceError(f"“{name}” has no name that the model could say. Type it in words.")


def rejoined(typed: Sequence[str]) -> str:
    """Words that were typed with no quotes, as a list with a name on each line: golden, retriever → one name."""
    lines = list(typed)
    for count in range(_MOST_PARTS, 1, -1):
        for start in range(len(lines)):
            run = [word.strip() for word in lines[start : start + count]]
            name = " ".join(run)
            has_joint = _JOINT.search(name.rstrip(","))
            if len(run) < count or has_joint or len(words(usual_spelling(name))) != len(words(name)):
                continue
            if all(map(words, run)):
                if all(map(lexicon.knows, run)):
                    raise SpaceError(f"Is “{name}” one name? If so, put it in quotes. If not, put commas between them.")
                lines[start : start + count] = [name]
    return "\n".join(lines)


def tidy(name: str) -> str:
    """One spelling for a label: the usual one if we know it ("SHIH-TZUS" → "Shih Tzu"), and lower case if not."""
    name = _spaced(unicodedata.normalize("NFC", name)).strip(" .\"'“”‘’•*")
    return usual_spelling(name) or name.lower()


def usual_spelling(name: str) -> str:
    """How a known name is written, in the singular. Empty for any other name."""
    known = _known_names()
    plain = name.lower().replace("&", " and ")
    if spelling(plain) in known:
        return known[spelling(plain)]
    # inflect alone would miss "kiwis" and "Shih Tzus".
    singulars = [singular(plain), re.sub(r"(?<!s)s$", "", plain), re.sub(r"(?<=[os])es$", "", plain)]
    return next((known[spelled] for spelled in map(spelling, singulars) if spelled in known), "")


def _lines(text: str) -> list[str]:
    """The stretches that no name reaches across. An emoji is one, as its name."""
    text = re.sub("[®©™\U0001f3fb-\U0001f3ff]", "", text)  # trade marks and skin tones
    text = re.sub("\ufe0f?\u20e3", ".", text)  # a keycap numbers a list
    text = emoji.replace_emoji(text, lambda symbol, _: f"\n{_emoji_name(symbol)}\n")
    text = unicodedata.normalize("NFKC", text).strip()
    text = _LINE_OF_A_JOINT.sub(r" \1 ", text)
    if re.match(_MARKER, text):  # only then, since "Apollo 11." ends in no marker
        text = re.sub(rf"(?<!\S){_MARKER}", "\n", text)
    return [re.sub(rf"^(?:{_MARKER}|\d+ - )", "", line.strip()) for line in _LINE_END.split(text)]


def _emoji_name(symbol: str) -> str:
    drawn = (name for group in asset("starter")["drawings"].values() for name, mark in group.items() if mark in symbol)
    name = _spaced(emoji.demojize(symbol).strip(":"))
    if len(symbol.replace("\ufe0f", "")) == 1:
        name = next(drawn, name)
    return usual_spelling(name.removesuffix(" face")) or name


def _parts(line: str) -> Iterator[str]:
    """The line, cut at each comma, slash and "and" that is not inside a name."""
    pieces = _JOINT.split(_spaced(line))  # part, joint, part, joint, part…
    start = 0
    while start < len(pieces):
        runs = (pieces[start : start + 2 * count - 1] for count in range(_MOST_PARTS, 1, -1))
        run = next((run for run in runs if len(run) > 1 and _is_one_name(run)), [pieces[start]])
        if len(run) == 1:
            _check_clear(*pieces[start : start + 3])
        yield "".join(run)
        start += len(run) + 1


def _check_clear(left: str, joint: str = ",", right: str = "") -> None:
    """A "fork and spoon holder" may be one thing or two, since a fork and a spoon are of one sort."""
    left, right = _without_filler(left.strip(_AROUND)), right.strip(_AROUND)
    first, _, rest = right.partition(" ")
    if joint.strip() in ",、،" or not rest or singular(left) != left or lexicon.knows(_name(right)):
        return
    if not split_sense(right)[1] and set(lexicon.ancestors(left)[:2]) & set(lexicon.ancestors(first)[:2]):
        raise SpaceError(
            f"Is “{left}{joint}{right}” one thing or two? For one, type “{left} {right}”. For two, “{left}, {right}”."
        )


def _is_one_name(run: list[str]) -> bool:
    parts = [part.strip(_AROUND) for part in run[::2]]
    if not all(map(words, parts)) or len("".join(run)) > LIMITS.concept_characters:
        return False
    known = usual_spelling(_without_filler("".join(run).strip(_AROUND)))
    if _JOINT.search(known):  # "fish and chips", but not "pine, apple"
        return True
    if len(parts) > 2:
        return False
    left, right = _without_filler(parts[0]), parts[1]
    joint = run[1].lower()
    if joint.strip() == ",":
        return bool(_SUFFIX.fullmatch(right)) or (left[-1].isdigit() and joint == "," and right[:3].isdigit())
    if joint in ("&", "/"):  # AT&T, F/A 18
        return min(len(left), len(right.split()[0])) <= 2 and not (lexicon.knows(left) or lexicon.knows(right))
    first, _, rest = right.partition(" ")  # a black and white cat
    return bool(rest) and not lexicon.knows(right) and lexicon.sort_of(left) == lexicon.sort_of(first) == "colour"


def _name(part: str) -> str:
    """Without articles and stray punctuation. A name that we do not know keeps its case."""
    bare = _without_filler(part.strip(_AROUND))
    if bare.startswith("(") and bare.endswith(")"):
        return _name(bare[1:-1])
    said, sense = split_sense(bare)
    if sense:
        sense = _name(sense)
        return f"{_name(said)} ({sense})" if words(sense) and sense != "s" else _name(said)
    if (count := _COUNT.match(bare)) and usual_spelling(bare[count.end() :]):
        bare = bare[count.end() :]  # "two dogs", but not "50 Cent"
    return usual_spelling(bare) or bare + "." * bool(_ABBREVIATED.search(bare) and f"{bare}." in part)


def _without_filler(name: str) -> str:
    while name not in asset("names")["whole"] and (filler := _FILLER.match(name)):
        name = name[filler.end() :].strip(_AROUND)
    return name


def _spaced(name: str) -> str:
    """With single spaces for hyphens and underscores, and no invisible characters."""
    visible = "".join(character for character in name if unicodedata.category(character) not in ("Cc", "Cf"))
    return " ".join(unicodedata.normalize("NFC", visible).replace("_", " ").replace("-", " ").split())


@cache
def _known_names() -> dict[str, str]:
    names = [*lexicon.vocabulary(), *asset("names")["whole"], *asset("starter")["photos"].values()]
    names += [name for drawings in asset("starter")["drawings"].values() for name in drawings]
    names += [name for domain in asset("domains").values() for name in (*domain["targets"], *domain["keep"])]
    return {spelling(name.replace("&", " and ")): name for name in names}
