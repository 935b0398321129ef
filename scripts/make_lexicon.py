"""Write assets/lexicon.json from everyday_names.txt and WordNet 3.0.

    python scripts/make_lexicon.py /usr/share/wordnet    # Debian's wordnet-base

The list says which names are familiar, and in which sense. WordNet adds their synonyms, and says which of the names
in a category are kinds of one another, as a beagle is of a hound.
"""

import json
import sys
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
TARGET = HERE.parent / "assets" / "lexicon.json"

# The lexicographer files (man lexnames) in which to look for the names under each top category.
ANIMAL, ARTIFACT, FOOD, LOCATION, NATURAL_OBJECT, PLANT = 5, 6, 13, 15, 17, 20
FILES = {
    "animal": {ANIMAL},
    "plant": {PLANT},
    "food": {FOOD},
    "vehicle": {ARTIFACT},
    "clothing": {ARTIFACT},
    "object": {ARTIFACT},
    "place": {ARTIFACT, LOCATION, NATURAL_OBJECT},
}  # People are absent on purpose: many of WordNet's words for them are slurs.
REVIEW = tomllib.loads((HERE / "wordnet_review.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Synset:
    file: int
    lemmas: list[str]
    hypernyms: list[str]


class WordNet:
    """The nouns. A sense is known by its offset in data.noun."""

    def __init__(self, folder: Path) -> None:
        self.synsets = {}
        for fields in _rows(folder / "data.noun"):
            lemmas = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            hypernyms = [fields[i + 1] for i, symbol in enumerate(fields) if symbol == "@"]
            self.synsets[fields[0]] = Synset(int(fields[1]), [lemma.replace("_", " ") for lemma in lemmas], hypernyms)
        self._senses = {_key(fields[0]): fields[-int(fields[2]) :] for fields in _rows(folder / "index.noun")}

    def senses(self, name: str) -> list[str]:
        """The most frequent first."""
        return self._senses.get(_key(name), [])

    def above(self, sense: str) -> set[str]:
        hypernyms = self.synsets[sense].hypernyms
        return set(hypernyms).union(*map(self.above, hypernyms))


@dataclass
class Lexicon:
    kinds: dict[str, list[str]] = field(default_factory=dict)
    synonyms: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    technical: list[str] = field(default_factory=list)

    def enter(self, written: str, category: str = "") -> str:
        name, *synonyms = written.strip().split("=")
        if name.startswith("~"):
            name = f"{name[1:]} ({category})"
        self.synonyms[name] += synonyms
        return name

    def below(self, name: str) -> list[str]:
        kinds = self.kinds.get(name, [])
        return kinds + [deeper for kind in kinds for deeper in self.below(kind)]


def read_list() -> Lexicon:
    lexicon = Lexicon()
    for line in (HERE / "everyday_names.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            head, _, kinds = line.partition(":")
            category = lexicon.enter(head.removeprefix("*"))
            lexicon.kinds[category] = [lexicon.enter(kind, category) for kind in kinds.split(",")]
            if head.startswith("*"):
                lexicon.technical.append(category)
    return lexicon


def choose_senses(lexicon: Lexicon, wordnet: WordNet) -> dict[str, str]:
    """Each name's most frequent sense under its category, or failing that, in its category's files."""
    chosen: dict[str, str] = {}
    for top, files in FILES.items():
        for category in [top, *lexicon.below(top)]:
            for name in lexicon.kinds.get(category, []):
                senses = [sense for sense in wordnet.senses(name) if wordnet.synsets[sense].file in files]
                under = [sense for sense in senses if chosen.get(category) in wordnet.above(sense)]
                if senses:
                    chosen.setdefault(name, (under or senses)[0])
    return chosen


def add_finer_kinds(lexicon: Lexicon, wordnet: WordNet, senses: dict[str, str]) -> None:
    for names in [list(names) for names in lexicon.kinds.values()]:
        for broad in names:
            if broad not in senses or broad in lexicon.technical or broad in REVIEW["refused_categories"]:
                continue
            for name in names:
                is_kind = name in senses and senses[broad] in wordnet.above(senses[name])
                if is_kind and name not in lexicon.below(broad) and f"{broad}: {name}" not in REVIEW["refused_kinds"]:
                    lexicon.kinds.setdefault(broad, []).append(name)


def add_synonyms(lexicon: Lexicon, wordnet: WordNet, senses: dict[str, str]) -> None:
    for name, sense in senses.items():
        lexicon.synonyms[name] += [
            word for word in wordnet.synsets[sense].lemmas if word in REVIEW["accepted_synonyms"]
        ]


def write(lexicon: Lexicon) -> None:
    """One entry a line, so that a change is easy to review."""

    def table(rows: dict[str, list[str]]) -> str:
        lines = [json.dumps({name: row}, ensure_ascii=False)[1:-1] for name, row in rows.items() if row]
        return "{\n" + ",\n".join(lines) + "\n}"

    TARGET.write_text(
        f'{{"technical": {json.dumps(lexicon.technical)},\n'
        f'"kinds": {table(lexicon.kinds)},\n'
        f'"synonyms": {table(lexicon.synonyms)}}}\n',
        encoding="utf-8",
    )


def _rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.partition("|")[0].split() for line in lines if not line.startswith(" ")]


def _key(name: str) -> str:
    return name.lower().replace("_", " ").replace("-", " ")


def main(folder: Path) -> None:
    wordnet = WordNet(folder)
    lexicon = read_list()
    senses = choose_senses(lexicon, wordnet)
    add_finer_kinds(lexicon, wordnet, senses)
    add_synonyms(lexicon, wordnet, senses)
    write(lexicon)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
