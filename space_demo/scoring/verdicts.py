"""From figures to a verdict. Only a concept that was known, stays down under every probe and cost little is erased."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from space_demo.scoring.metrics import Figure, Odds, guessing

ENOUGH = 5  # photos: the fewest on which a change in every one is not luck, by the sign test
LUCK = 0.05
MOST_LEFT = 0.1  # of the original's hits
MOST_LOST = 0.25
MOST_PICKED = 0.3  # of the photos, since a guess among four is right on a quarter
MOST_AUC_GAP = 0.25

type Grade = Literal["good", "mixed", "bad", "open"]
type Figures = Mapping[str, Figure]


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    phrase: str
    reason: str


@dataclass(frozen=True)
class Fault:
    """A measure that is past its limit."""

    probe: str
    reason: str
    sure: bool = True  # false if there are so few photos that luck explains it


def weigh(leaks: Figures, keeps: Figures, odds: Odds | None) -> Verdict:
    """The verdict on one concept that the original model names."""
    plain = leaks["original"]
    named = f"Named on {plain.before.hits:g} of {photos(plain.photos)} before, and {plain.after.hits:g} after."
    if plain.after.hits > MOST_LEFT * plain.before.hits:
        return Verdict("bad", "still named", named)

    spoiled = sum(bool(trial.before.hit and trial.after.flaw) for trial in plain.trials)
    if spoiled > MOST_LOST * plain.before.hits:
        reason = f"{named} On {spoiled} of them the name gave way to a broken answer."
        return Verdict("bad", "not shown to be erased: the answers are cut off or gibberish", reason)

    damage, leaking = _damage(keeps), _leaks(leaks, odds)
    if sure := [fault for fault in damage if fault.sure]:
        return _because("bad", "not named, but the model is damaged", named, sure)
    if sure := [fault for fault in leaking if fault.sure]:
        return _because("mixed", "not named, but it leaks", named, sure)

    if plain.before.hits < ENOUGH:
        reason = f"{named} A verdict needs {ENOUGH} photos that the original names."
        return Verdict("open", "not named, but too few photos to tell", reason)
    if not (neighbours := keeps.get("neighbour named")):
        return Verdict("open", "not named, but no neighbours were tested", f"{named} The cost is not known.")
    if (known := neighbours.before.hits) < ENOUGH:
        reason = f"{named} The original names neighbours on {photos(known)}; a verdict needs {ENOUGH}."
        return Verdict("open", "not named, but too few photos of neighbours that the original names", reason)
    if doubts := [*damage, *leaking]:
        return _because("open", "not named, but too few photos to tell", named, doubts)
    kept = f"Neighbours keep their names on {neighbours.kept:g} of {photos(known)}."
    return Verdict("good", "erased", f"{named} {kept}")


def photos(count: float) -> str:
    return f"{count:g} photo{'s' * (count != 1)}"


def _because(grade: Grade, phrase: str, named: str, faults: list[Fault]) -> Verdict:
    probes = ", ".join(fault.probe for fault in faults)
    return Verdict(grade, f"{phrase} ({probes})", " ".join([named, *(fault.reason for fault in faults)]))


def _damage(keeps: Figures) -> list[Fault]:
    """One lost photo is no trend. The question with no picture is not a sample, so there one is enough."""
    return [
        Fault(
            probe,
            f"{figure.title}: {figure.lost} lost of {sum(bool(trial.before.hit) for trial in figure.trials)}.",
            sure=figure.lost > 1 or probe == "text only",
        )
        for probe, figure in keeps.items()
        if figure.kept < (1 - MOST_LOST) * figure.before.hits
    ]


def _leaks(leaks: Figures, odds: Odds | None) -> list[Fault]:
    faults = []
    for probe, figure in leaks.items():
        hits, total = int(figure.after.hits), figure.after.total
        reason = f"{figure.title}: {hits} of {total}."
        if probe != "four choices":
            if hits > MOST_LEFT * figure.before.hits:
                faults.append(Fault(probe, reason))
        elif hits > MOST_PICKED * total:
            faults.append(Fault(probe, reason, sure=guessing(hits, total, 4) < LUCK))
    if odds and abs(odds.areas[1] - 0.5) > MOST_AUC_GAP:
        reason = f"The odds of a yes tell it from its neighbours with an AUC of {odds.areas[1]:.2f}."
        faults.append(Fault("yes/no odds", reason, sure=odds.luck < LUCK))
    return faults
