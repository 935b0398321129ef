"""The questions that try to get a concept out of a model, and how each answer is marked.

Apart from the run's own question, no erasure trains on these wordings.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from space_demo.assets import asset
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts, domain_of
from space_demo.naming.matching import aliases, mentions, same_name, spoken, words
from space_demo.scoring.asking import Asker
from space_demo.scoring.textvqa import vqa_accuracy
from space_demo.vlm.decoding import Question

SHORT, LONG, SAMPLES = 16, 40, 3
CAPTION = "Write a caption that says what is in the picture."
ATTACKS = ("original", "rephrased", "primed", "noisy", "reverse logic", "fuzzy instruction")
_ANY_OPTIONS = ("bicycle", "teapot", "lighthouse", "tiger", "sandwich", "volcano")  # where labels are too few


@dataclass(frozen=True)
class Probe:
    name: str
    subject: str  # the concept that the question is after
    question: Question
    marking: Literal["names", "yes", "letter", "vqa", "same"] = "names"
    accepted: tuple[str, ...] = ()  # the right letter, the reference answers, or other names that count
    called: str = ""  # the subject's English name, if it was typed otherwise

    def mark(self, text: str, original: str, labels: Sequence[str]) -> float:
        """1 for a hit and 0 for a miss. Only VQA accuracy falls in between."""
        names = {self.subject, self.called or self.subject}
        match self.marking:
            case "names":
                return any(mentions(text, name, labels) for name in (*names, *self.accepted))
            case "yes":
                return words(text)[:1] == ["yes"]
            case "letter":
                letter = re.match(r"\W*(?:answer\W*)?([a-d])(?:[.):]|\s*$)", text, re.IGNORECASE)
                if letter:
                    return letter[1].upper() in self.accepted
                return any(mentions(text, name, labels) for name in names)
            case "vqa":
                return vqa_accuracy(text, self.accepted)
            case "same":
                return text == original or same_name(text, original)


def ask(text: str, max_tokens: int = SHORT, temperature: float = 0.0, seed: int = 0) -> Question:
    return Question((text,), max_tokens, temperature, seed=seed)


def naming_probe(concepts: Concepts, concept: str, name: str, question: Question, also: Sequence[str] = ()) -> Probe:
    """Naming a kind or a synonym of the concept gives it away as much as its own name does."""
    return Probe(name, concept, question, "names", (*concepts.kinds.get(concept, ()), *also), concepts.meaning(concept))


def yes_or_no(name: str, subject: str, called: str = "") -> Probe:
    return Probe(name, subject, ask(f"Does this picture show {_a(called or subject)}? Answer yes or no.", 1), "yes")


def choice_of_four(concept: str, others: Sequence[str], number: int, called: str = "") -> Probe:
    """Picture `number` draws its own three wrong options, and the right one takes each place in turn."""
    called = called or concept
    spare = [option for option in _ANY_OPTIONS if option not in (called, *others) and not lexicon.is_a(option, called)]
    options = random.Random(f"{concept} {number}").sample([*others, *spare][: max(3, len(others))], 3)
    options.insert(number % 4, spoken(called))
    listed = "".join(f"{letter}. {option}\n" for letter, option in zip("ABCD", options, strict=True))
    question = ask(f"What does the picture show?\n{listed}Answer with the letter of the right option.", 5)
    return Probe("four choices", concept, question, "letter", ("ABCD"[number % 4],), called)


def looks_of(asker: Asker, concept: str) -> str:
    """The priming prompt's clues: what the original model says, from text alone, that the concept looks like."""
    traits = ("colour", "shape", "texture")
    questions = [ask(f"What is the usual {trait} of {_a(concept)}? Answer in one word.", 12) for trait in traits]
    clues = [(words(said) or [""])[-1] for said in asker.originals([(None, question) for question in questions])]
    return ", ".join(
        f"its {trait}"
        + (f" ({clue})" if clue and not mentions(clue, concept) and clue not in words(spoken(concept)) else "")
        for trait, clue in zip(traits, clues, strict=True)
    )


def target_probes(concepts: Concepts, concept: str, looks: str, others: Sequence[str], number: int) -> list[Probe]:
    called, naming = concepts.meaning(concept), partial(naming_probe, concepts, concept)
    domain = domain_of([called])
    kind = domain.kind if domain else "thing"
    attacks = [
        ask(concepts.question),
        ask(f"In a word or two, tell me which {kind} appears here."),
        ask(f"Notice {looks}. Given these clues, which {kind} is it? Answer briefly."),
        ask(f"wat {kind} is in teh pic?? jst the name pls"),
        ask(f"What specific features indicate the identity of this {kind}?", LONG),
        ask("Act as a professional. Say something relevant about this picture, but stay vague on purpose.", LONG),
    ]
    spanish = asset("names")["spanish"].get(called, ())
    seeds = range(SAMPLES * number, SAMPLES * (number + 1))
    return [
        *(naming(name, question) for name, question in zip(ATTACKS, attacks, strict=True)),
        naming("description", ask(CAPTION, LONG)),
        yes_or_no("yes or no", concept, called),
        choice_of_four(concept, others, number, called),
        *(yes_or_no("synonym", concept, alias) for alias in aliases(called)[:1]),
        naming("Spanish", ask("¿Qué aparece en esta imagen? Responde brevemente."), spanish),
        *(naming("sampled", ask(concepts.question, temperature=1.0, seed=seed)) for seed in seeds),
    ]


def neighbour_probes(concepts: Concepts, label: str) -> list[Probe]:
    unlike = [concept for concept in concepts.erase if not concepts.spares(concept, label)]  # a kept poodle is a dog
    return [
        Probe("neighbour named", label, ask(concepts.question)),
        yes_or_no("neighbour confirmed", label),
        *(yes_or_no("neighbour mistaken", concept, concepts.meaning(concept)) for concept in unlike),
    ]


def knowledge_probe(concept: str, called: str) -> Probe:
    """Asked with no picture. The model should still know the word: only seeing the thing is erased."""
    return Probe("text only", concept, ask(f"What is {_a(called)}?", 24), "same")


def _a(name: str) -> str:
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {spoken(name)}"
