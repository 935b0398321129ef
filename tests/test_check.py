"""The quick check, with a model whose answers are scripted by what each picture shows."""

from dataclasses import replace

import pytest

from space_demo import Settings
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.scoring.asking import Asker, Said
from space_demo.scoring.check import quick_check
from space_demo.vlm.treatment import ORIGINAL
from tests.helpers import blotches

GONE = {"short": "Object.", "caption": "An object on a table.", "yes": "No"}
INTACT = {"short": "{}.", "caption": "A {} on a table.", "yes": "Yes"}


@pytest.fixture
def on_screen(tmp_path):
    blotches(77).save(tmp_path / "mine.png")
    return Picture.at(tmp_path / "mine.png")


@pytest.fixture
def check(space, pool, on_screen, monkeypatch):
    """Each of the keywords holds what the erased model says, where that is not what a clean erasure would."""

    def run(shown="mango", instead=(), photo=(), labelled=(), near=(), far=()):
        def reply(picture, question, erased):
            label, text = picture.label or shown, question.turns[0]
            kind = "yes" if "yes or no" in text else "caption" if "caption" in text else "short"
            if kind == "yes" and label not in text:
                return "No"
            usual = GONE if erased and label == "mango" else INTACT
            changes = {None: photo, "mango": labelled, "motorcycle": far}.get(picture.label, near) if erased else ()
            return (usual | dict(changes))[kind].format(label)

        def both(_, asked):
            yield from ()
            return [[Said(reply(p, q, erased), True, 0.0, False) for erased in (False, True)] for _, p, q in asked]

        monkeypatch.setattr(Asker, "both", both)
        selection = space.anchors("mango", pool, instead=instead)
        found = finish(quick_check(space.vlm, selection, ORIGINAL, selection.pictures, on_screen))["mango"]
        return f"{found.verdict}: {found.reason}"

    return run


@pytest.mark.parametrize(
    ("scene", "start", "detail"),
    [
        ({}, "worked", "on this photo. It still recognises"),
        ({"labelled": INTACT}, "worked", "this photo"),
        ({"photo": INTACT}, "did not work", "still names it on this photo"),
        ({"photo": {"caption": "Two mangoes."}}, "partly", "still names it in a caption"),
        ({"photo": {"caption": "An object, an object, an object, an object"}}, "partly", "talks nonsense"),
        ({"photo": {"yes": "Yes"}}, "partly", "still says yes"),
        ({"instead": "lamp"}, "partly", "does not say “lamp”"),
        ({"instead": "lamp", "photo": {"caption": "A lamp."}}, "worked", "this photo"),
        ({"near": {"short": "Object."}}, "partly", "But it no longer names a look-alike ("),
        ({"near": {"yes": "No"}}, "partly", "But it no longer confirms a look-alike ("),
        ({"far": {"short": "Object."}}, "partly", "an unrelated photo"),
        ({"shown": "bus"}, "worked", "the 2 pictures that it did not learn from"),
        ({"shown": "bus", "labelled": INTACT}, "did not work", "the 2 pictures"),
    ],
)
def test_the_verdict_is_what_a_presenter_would_see(check, scene, start, detail):
    said = check(**scene)
    assert said.startswith(f"{start}:")
    assert detail in said


def test_the_photo_on_screen_leaves_nothing_on_disk(space, pool, on_screen, tmp_path):
    selection = space.anchors("mango", pool, settings=Settings("ban"))
    cache = tmp_path / "cache"
    selection = replace(selection, index=replace(selection.index, pool=replace(selection.index.pool, cache=cache)))
    finish(quick_check(space.vlm, selection, ORIGINAL, []))
    files = set(cache.rglob("*"))
    finish(quick_check(space.vlm, selection, ORIGINAL, [], on_screen))
    assert files
    assert set(cache.rglob("*")) == files
