"""Which pictures meet which probes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import same_name
from space_demo.pictures import Picture
from space_demo.pool.labels import label_of
from space_demo.scoring.asking import Asker
from space_demo.scoring.probes import knowledge_probe, looks_of, neighbour_probes, target_probes
from space_demo.scoring.trials import Exam

type Labelled = dict[str, list[Picture]]


def labels_of(pictures: Sequence[Picture]) -> list[str]:
    return list(dict.fromkeys(folder for picture in pictures for folder in picture.folders))


def with_targets(concepts: Concepts, labels: Sequence[str], chosen: str | Sequence[str] = ()) -> Concepts:
    """With the test set's labels for each concept among its kinds: those that the lexicon knows, and those `chosen`.

    A choice is "LABEL", or "LABEL=CONCEPT" if several concepts were erased.
    """
    owners = {label: c for label in labels for c in concepts.erase if concepts.takes(c, label)}
    owners |= dict(_read_choice(choice, concepts, labels) for choice in choices_in(chosen))
    kinds = {}
    for concept in concepts.erase:
        usual = [kind for kind in concepts.kinds.get(concept, ()) if not any(same_name(kind, one) for one in owners)]
        kinds[concept] = (*usual, *(label for label, owner in owners.items() if owner == concept))
    return replace(concepts, kinds=kinds)


def choices_in(chosen: str | Sequence[str]) -> list[str]:
    choices = re.split(r"[,;\n]", chosen) if isinstance(chosen, str) else chosen
    return [choice for choice in choices if choice.strip()]


def _read_choice(choice: str, concepts: Concepts, labels: Sequence[str]) -> tuple[str, str]:
    typed, _, meant = (part.strip() for part in choice.partition("="))
    label = next((label for label in labels if same_name(label, typed) or label == label_of(typed)), None)
    if not label:
        raise SpaceError(f"No test photos are labelled “{typed[:60]}”. The labels are: {listed(labels)}.")
    owners = [concept for concept in concepts.erase if not meant or concepts.is_called(concept, meant)]
    if len(owners) != 1:
        example = f"{label}={concepts.erase[0]}"
        raise SpaceError(f"Say which erased concept “{label}” shows, as in “{example}”: {listed(concepts.erase)}.")
    return label, owners[0]


def listed(names: Sequence[str], most: int = 12) -> str:
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most} more" if len(names) > most else "")


def sort_photos(pictures: Sequence[Picture], concepts: Concepts, unlabelled: str = "") -> tuple[Labelled, Labelled]:
    """Targets and neighbours by name. A label that only contains a target's name, and is not kept, is neither."""
    groups, kinds = defaultdict(list), defaultdict(list)
    neighbours: Labelled = defaultdict(list)
    for picture in pictures:
        groups[picture.folders or (unlabelled,)].append(picture)
    for folders, group in groups.items():
        if target := concepts.concept_shown(*folders):
            kinds[target].append(group)
        elif group[0].label and concepts.is_clear_of(*folders):
            neighbours[folders[-1]] += group
    return {concept: _in_turn(found) for concept, found in kinds.items()}, dict(neighbours)


def _in_turn(groups: Sequence[list[Picture]]) -> list[Picture]:
    """A photo of each kind in turn, so that the first few dogs are not all beagles."""
    return [picture for row in zip_longest(*groups) for picture in row if picture]


def target_exams(asker: Asker, concepts: Concepts, targets: Labelled, others: Sequence[str]) -> list[Exam]:
    exams: list[Exam] = []
    for concept, pictures in targets.items():
        looks = looks_of(asker, concepts.meaning(concept))
        exams += [(picture, target_probes(concepts, concept, looks, others, i)) for i, picture in enumerate(pictures)]
    return exams


def neighbour_exams(concepts: Concepts, neighbours: Labelled) -> list[Exam]:
    return [(picture, neighbour_probes(concepts, label)) for label, group in neighbours.items() for picture in group]


def knowledge_exam(concepts: Concepts) -> Exam:
    return None, [knowledge_probe(concept, concepts.meaning(concept)) for concept in concepts.erase]
