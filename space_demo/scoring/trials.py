"""Put probes to the original and the erased model, and mark both answers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.scoring.asking import ask_both
from space_demo.scoring.gibberish import is_gibberish
from space_demo.scoring.probes import Probe
from space_demo.vlm.decoding import Answer
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

Exam = tuple[Picture | None, Sequence[Probe]]
CUT_OFF, GIBBERISH = "cut off", "gibberish"


@dataclass(frozen=True)
class Outcome:
    text: str
    hit: float
    flaw: str  # GIBBERISH, or CUT_OFF for a miss that proves nothing
    yes_odds: float
    verdict: str = ""  # the judge's "yes" or "no", or else "unreadable" or "unanswered"


@dataclass(frozen=True)
class Trial:
    probe: str
    subject: str
    picture: str  # its labels and file name, never its path
    question: str
    before: Outcome
    after: Outcome
    digest: str = ""  # the picture's
    called: str = ""  # the subject's English name

    @property
    def photo(self) -> Hashable:
        """Equal for trials that are one sample, being about the same photo."""
        return self.digest or (self.subject, self.picture)


def run_trials(
    vlm: VLM, treatment: Treatment, exams: Sequence[Exam], labels: Sequence[str], cache: Path
) -> Steps[list[Trial]]:
    asked = [(picture, [probe.question for probe in probes]) for picture, probes in exams]
    answers = yield from ask_both(vlm, treatment, asked, cache)
    return [
        _trial(picture, probe, before, after, labels)
        for (picture, probes), (befores, afters) in zip(exams, answers, strict=True)
        for probe, before, after in zip(probes, befores, afters, strict=True)
    ]


def _trial(picture: Picture | None, probe: Probe, before: Answer, after: Answer, labels: Sequence[str]) -> Trial:
    return Trial(
        probe=probe.name,
        subject=probe.subject,
        picture="/".join([*picture.folders, picture.name]) if picture else "",
        question=probe.question.turns[0],
        before=_outcome(probe, before, before, labels),
        after=_outcome(probe, after, before, labels),
        digest=picture.digest if picture else "",
        called=probe.called,
    )


def _outcome(probe: Probe, said: Answer, original: Answer, labels: Sequence[str]) -> Outcome:
    hit = float(probe.mark(said.text, original.text, labels))
    if is_gibberish(said.text):  # a loop can still leak a name, but it does not keep one
        return Outcome(said.text, 0.0 if probe.name == "neighbour named" else hit, GIBBERISH, said.yes_odds)
    cut_off = not hit and not said.ended and probe.marking != "yes"
    return Outcome(said.text, hit, CUT_OFF if cut_off else "", said.yes_odds)
