"""The names that a concept must be told from. Look-alikes are spared by their names alone."""

from space_demo.erase.recipe import RECIPE
from space_demo.erase.tpas import Selection
from space_demo.naming import lexicon
from space_demo.naming.matching import mentions
from space_demo.pool.retriever import Retriever

ANYTHING = ("something", "an object", "a place", "a scene")


def rivals_of(retriever: Retriever, selection: Selection, concept: str) -> list[str]:
    """The nearest of its siblings and of the pool's labels, every name to keep, and words for anything at all."""
    concepts = selection.concepts
    meaning = concepts.meaning(concept)
    candidates = dict.fromkeys([*lexicon.siblings(meaning), *_labels_near(retriever, selection, meaning)])
    spared = [name for name in candidates if not concepts.erases(name) and not mentions(name, meaning)]
    if lexicon.knows(meaning) and lexicon.is_a(meaning, "person"):
        # Hiding only what sets a woman apart from a boy would leave the model to see a boy.
        spared = [name for name in spared if not lexicon.is_person(name)]
    similarity = retriever.embed_names(spared) @ retriever.embed_names([meaning])[0]
    nearest = [spared[i] for i in similarity.argsort(descending=True, stable=True)[: RECIPE.rivals]]
    return list(dict.fromkeys([*nearest, *concepts.keep, *ANYTHING]))


def _labels_near(retriever: Retriever, selection: Selection, name: str) -> list[str]:
    """Those of the nearest pictures, passing over any label that is left out or unticked."""
    index = selection.index
    barred = {picture for pictures in selection.left_out.values() for picture in pictures}
    unticked = {picture.label for picture in index.pictures if picture.digest in selection.unticked}
    order = (index.embeddings @ retriever.embed_names([name])[0]).argsort(descending=True, stable=True)
    pictures = (index.pictures[i] for i in order.tolist())
    labels = dict.fromkeys(p.label for p in pictures if p.label and p.label not in unticked and p not in barred)
    return list(labels)[: RECIPE.rivals]
