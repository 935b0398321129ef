"""Whether the quick check's verdict on a photo is the one that a full score of that photo gives."""

from collections.abc import Sequence
from dataclasses import replace

from space_demo.erase.selection import Selection
from space_demo.pool.cache import features_of
from space_demo.progress import finish
from space_demo.scoring.asking import Asker
from space_demo.scoring.check import DAMAGE, damage_exams, losses_among, quick_check
from space_demo.scoring.probes import looks_of, target_probes
from space_demo.scoring.trials import GIBBERISH, Exam, Outcome, Trial, examine
from space_demo.storage import cache_root
from space_demo.vlm.treatment import Treatment

LOOK_ALIKES = 4
LEFT_TO_CHANCE = ("four choices", "sampled")


def agreement(
    asker: Asker, selections: Sequence[Selection], sittings: Sequence[tuple[Treatment, Sequence[Exam]]]
) -> list[list[Trial]]:
    """For each erasure's first photo, the full score's trials, and two that say whether the verdict agrees with them.

    The full score is clean if no probe brings the concept out or a loop, and no look-alike or unrelated photo is lost.
    """
    full = [
        (treatment, _full_exams(asker, selection, exams[0]))
        for selection, (treatment, exams) in zip(selections, sittings, strict=True)
    ]
    scores = finish(examine(asker, full))
    for selection, (treatment, [(photo, _), *_]), trials in zip(selections, full, scores, strict=True):
        features = finish(features_of(asker.vlm, [photo], cache_root())) if photo else None
        [check] = finish(quick_check(asker.vlm, selection, treatment, selection.pictures, photo, features)).values()
        own = [trial for trial in trials if trial.probe not in DAMAGE]
        leaks = [trial.probe for trial in own if trial.after.hit or trial.after.flaw == GIBBERISH != trial.before.flaw]
        harm = [trial.probe for trial in losses_among([trial for trial in trials if trial.probe in DAMAGE])]
        sides = {
            "verdict": (leaks + harm, check.verdict == "worked"),
            "verdict on leaks": (leaks, check.reason.startswith("The model no longer")),
        }
        for probe, (faults, passed) in sides.items():
            scored = Outcome(f"faults: {', '.join(faults) or 'none'}", 1.0, "", 0.0)
            checked = Outcome(f"{check.verdict}: {check.reason}", float(passed != bool(faults)), "", 0.0)
            trials.append(replace(own[0], probe=probe, question="", before=scored, after=checked))
    return scores


def _full_exams(asker: Asker, selection: Selection, exam: Exam) -> list[Exam]:
    photo, [concept] = exam[0], selection.concepts.erase
    probes = target_probes(selection.concepts, concept, looks_of(asker, concept), (), 0)
    greedy = [probe for probe in probes if probe.name not in LEFT_TO_CHANCE]
    return [(photo, greedy), *damage_exams(selection, photo, LOOK_ALIKES)]
