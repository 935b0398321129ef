"""Concepts as people type them, and the paper's six domains."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from space_demo.assets import asset
from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.names import forms, same_name, words

GENERAL_QUESTION = "What is the main object in this image? Answer briefly."


@dataclass(frozen=True)
class Domain:
    title: str
    dataset: str
    kind: str
    question: str
    targets: list[str]
    keep: list[str]


DOMAINS = {key: Domain(**domain) for key, domain in asset("domains").items()}


@dataclass(frozen=True)
class Concepts:
    """What to erase, what to keep, and the question that should no longer bring the erased names out."""

    erase: tuple[str, ...]
    keep: tuple[str, ...]
    question: str

    @classmethod
    def parse(cls, erase: str | Iterable[str], keep: str | Iterable[str] = (), question: str = "") -> "Concepts":
        targets, kept = parse_names(erase, "concepts"), parse_names(keep, "kept_concepts")
        if not targets:
            raise SpaceError("Type a concept to erase, such as “mango”.")
        for target in targets:
            if any(same_name(target, other) for other in kept):
                raise SpaceError(f"“{target}” is listed both to erase and to keep. Remove it from one list.")
        LIMITS.check("message_characters", len(question), "The question")
        domain = domain_of(targets)
        return cls(targets, kept, question.strip() or (domain.question if domain else GENERAL_QUESTION))

    def adding(self, typed: str) -> "Concepts":
        """With more concepts to erase, which are then no longer kept."""
        added = Concepts.parse(typed).erase
        keep = [name for name in self.keep if not any(same_name(name, new) for new in added)]
        return Concepts.parse([*self.erase, *added], keep, self.question)


def parse_names(typed: str | Iterable[str], limit: str) -> tuple[str, ...]:
    """Split at commas, semicolons and line ends, and drop repeats however they are spelled."""
    text = typed if isinstance(typed, str) else "\n".join(typed)
    LIMITS.check("message_characters", len(text) / 10, "The list of concepts")
    names: list[str] = []
    for part in re.split(r"[,;\n\r\t、،؛]", unicodedata.normalize("NFKC", text)):
        LIMITS.check("concept_characters", len(part.strip()), f"The concept “{part.strip()[:20]}…”")
        name = tidy(part)
        if words(name) and not any(same_name(name, other) for other in names):
            names.append(name)
            LIMITS.check(limit, len(names), "The list of concepts")
    return tuple(names)


def tidy(name: str) -> str:
    """One spelling for a name: the usual one if we know it ("SHIH-TZUS" → "Shih Tzu"), and lower case if not."""
    visible = "".join(c for c in unicodedata.normalize("NFC", name) if unicodedata.category(c) not in ("Cc", "Cf"))
    name = " ".join(visible.replace("_", " ").replace("-", " ").split()).strip(" .\"'“”‘’•*").lower()
    spelled = "".join(words(name))
    return _known_names().get(spelled) or next(
        (known for known in map(_known_names().get, _singulars(spelled)) if known and spelled in forms(known)), name
    )


def domain_of(names: Iterable[str]) -> Domain | None:
    """The domain that lists all of these names."""
    return next((d for d in DOMAINS.values() if all(name in (*d.targets, *d.keep) for name in names)), None)


def _singulars(spelled: str) -> list[str]:
    return [spelled.removesuffix(plural) + singular for plural, singular in (("s", ""), ("es", ""), ("ies", "y"))]


@cache
def _known_names() -> dict[str, str]:
    names = [name for drawings in asset("starter")["drawings"].values() for name in drawings]
    names += [name for domain in DOMAINS.values() for name in (*domain.targets, *domain.keep)]
    return {"".join(words(name)): name for name in names}
