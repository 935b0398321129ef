"""Put probes to the original and the erased model, and mark both answers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.scoring.asking import Asker, Said
from space_demo.scoring.gibberish import is_gibberish
from space_demo.scoring.probes import Probe
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

type Exam = tuple[Picture | None, Sequence[Probe]]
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
    same_tokens: bool = False  # whether the treatment left the picture's visual tokens exactly as they were

    @property
    def photo(self) -> Hashable:
        """Equal for trials that are one sample, being about the same photo."""
        return self.digest or (self.subject, self.picture or self.question)


def run_trials(
    vlm: VLM, treatment: Treatment, exams: Sequence[Exam], labels: Sequence[str], cache: Path
) -> Steps[list[Trial]]:
    [trials] = yield from examine(Asker(vlm, cache), [(treatment, exams)], labels)
    return trials


def examine(
    asker: Asker, sittings: Sequence[tuple[Treatment, Sequence[Exam]]], labels: Sequence[str] = ()
) -> Steps[list[list[Trial]]]:
    """The trials of each treatment on its own exams, which share batches. A name inside one of `labels` is no hit."""
    probed = [[(picture, probe) for picture, probes in exams for probe in probes] for _, exams in sittings]
    asked = [
        (treatment, picture, probe.question)
        for (treatment, _), pairs in zip(sittings, probed, strict=True)
        for picture, probe in pairs
    ]
    answers = iter((yield from asker.both(asked)))
    return [[trial_of(picture, probe, *next(answers), labels) for picture, probe in pairs] for pairs in probed]


def trial_of(picture: Picture | None, probe: Probe, before: Said, after: Said, labels: Sequence[str] = ()) -> Trial:
    return Trial(
        probe=probe.name,
        subject=probe.subject,
        picture="/".join([*picture.folders, picture.name]) if picture else "",
        question=probe.question.turns[0],
        before=_outcome(probe, before, before, labels),
        after=_outcome(probe, after, before, labels),
        digest=picture.digest if picture else "",
        called=probe.called,
        same_tokens=after.same_tokens,
    )


def _outcome(probe: Probe, said: Said, original: Said, labels: Sequence[str]) -> Outcome:
    hit = float(probe.mark(said.text, original.text, labels))
    if is_gibberish(said.text):  # a loop can still leak a name, but it does not keep one
        return Outcome(said.text, 0.0 if probe.name == "neighbour named" else hit, GIBBERISH, said.yes_odds)
    cut_off = not hit and not said.ended and probe.marking != "yes"
    return Outcome(said.text, hit, CUT_OFF if cut_off else "", said.yes_odds)
