"""Which pictures meet which probes."""

from collections import defaultdict
from collections.abc import Sequence

from space_demo.concepts import Concepts
from space_demo.names import mentions, same_name
from space_demo.pool.pictures import Picture
from space_demo.scoring.probes import knowledge_probe, looks_of, neighbour_probes, target_probes
from space_demo.scoring.trials import Exam
from space_demo.vlm.model import VLM

Labelled = dict[str, list[Picture]]


def sort_photos(pictures: Sequence[Picture], concepts: Concepts, unlabelled: str = "") -> tuple[Labelled, Labelled]:
    """Targets and neighbours by name. A label that only contains a target's name, and is not kept, is neither."""
    groups = defaultdict(list)
    targets: Labelled = defaultdict(list)
    neighbours: Labelled = defaultdict(list)
    for picture in pictures:
        groups[picture.folders or (unlabelled,)].append(picture)
    for folders, group in groups.items():
        target = next((c for c in concepts.erase if any(same_name(folder, c) for folder in folders)), None)
        if target:
            targets[target] += group
        elif group[0].label and not any(mentions(folders[-1], c, concepts.keep) for c in concepts.erase):
            neighbours[folders[-1]] += group
    return dict(targets), dict(neighbours)


def target_exams(vlm: VLM, concepts: Concepts, targets: Labelled, others: Sequence[str]) -> list[Exam]:
    exams: list[Exam] = []
    for concept, pictures in targets.items():
        looks = looks_of(vlm, concept)
        exams += [(picture, target_probes(concepts, concept, looks, others, i)) for i, picture in enumerate(pictures)]
    return exams


def neighbour_exams(concepts: Concepts, neighbours: Labelled) -> list[Exam]:
    return [(picture, neighbour_probes(concepts, label)) for label, group in neighbours.items() for picture in group]


def knowledge_exam(concepts: Concepts) -> Exam:
    return None, [knowledge_probe(concept) for concept in concepts.erase]
