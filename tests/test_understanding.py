"""Typos, other languages and nonsense, and the shipped embeddings that make them quick."""

import shutil

import pytest
import torch
from safetensors import safe_open

from scripts.make_embeddings import shipped_names
from space_demo import Settings
from space_demo.config import RETRIEVER
from space_demo.erase.tpas import tpas
from space_demo.naming.concepts import Concepts
from space_demo.pool import shipped
from space_demo.pool.folders import read_folder
from space_demo.pool.retriever import Retriever
from space_demo.pool.starter import example_photos, starter_key, starter_pool
from space_demo.progress import finish
from tests.helpers import make_pool


def keys_of(file):
    with safe_open(file, "pt") as stored:
        return set(shipped.read_embeddings(file, stored.metadata()["revision"]))


def test_the_shipped_embeddings_are_up_to_date():
    assert keys_of(shipped.NAMES) == set(shipped_names())
    assert keys_of(shipped.STARTER_PICTURES) == set(map(starter_key, starter_pool().pictures))
    assert shipped.read_embeddings(shipped.NAMES, "another revision") == {}


def test_names_are_read_once_together_and_never_stored(space, monkeypatch, tmp_path):
    retriever = space.retriever
    batches = []
    monkeypatch.setenv("SPACE_CACHE", str(tmp_path))
    read_names = retriever.read_names
    monkeypatch.setattr(retriever, "read_names", lambda names: batches.append([*names]) or read_names(names))
    first = retriever.embed_names(["ripe kiwi", "Ripe Plum", "ripe plum"])
    assert torch.equal(retriever.embed_names(["ripe plum"])[0], first[1])
    assert batches == [["ripe kiwi", "ripe plum"]]
    assert not any(tmp_path.iterdir())


def test_what_was_meant_is_never_protected_unless_it_is_kept(space, tmp_path):
    pool = make_pool(tmp_path, ("dog", "beagle", "avocado", "wolf"), each=1)
    selection = space.anchors("perro, avacado", pool)
    assert selection.understood == {"perro": "dog", "avacado": "avocado"}
    assert "beagle" in selection.concepts.kinds["perro"]
    assert [picture.label for picture in selection.pictures] == ["wolf"]
    assert "Understood “perro” as “dog”." in selection.notes
    assert space.anchors("avacado", pool, keep="avocado").understood == {}


@pytest.fixture(scope="module")
def retriever():
    return Retriever(RETRIEVER, torch.device("cpu"))


@pytest.fixture(scope="module")
def select(retriever):
    index = finish(retriever.index(starter_pool()))
    return lambda typed: tpas(retriever, index, Concepts.parse(typed), Settings())


@pytest.mark.real
def test_the_shipped_embeddings_are_the_retrievers_own(retriever):
    names = ["dog", "Doberman", "an object"]
    assert retriever.has_vocabulary
    assert (retriever.embed_names(names) * retriever.read_names(names)).sum(1).min() > 0.995
    with pytest.raises(StopIteration) as end:  # no step of work
        next(retriever.index(starter_pool()))
    index = end.value.value
    fresh = retriever.embed_images([picture.load() for picture in index.pictures[::200]])
    assert (fresh * index.embeddings[::200]).sum(1).min() > 0.99


@pytest.mark.real
def test_slips_and_other_languages_are_understood_and_real_names_are_not_corrected(select):
    meant = {"Hund": "dog", "猫": "cat", "яблоко": "apple", "mnago": "mango", "chiwawa": "Chihuahua"}
    selection = select([*meant, "Eiffel Tower", "Pikachu", "BMW", "Shrek", "xqzzy blorp"])
    assert selection.understood == meant
    assert selection.unknown == ("xqzzy blorp",)
    assert "“xqzzy blorp” was not recognised" in " ".join(selection.warnings)
    assert {picture.label for picture in selection.pictures}.isdisjoint({"dog", "poodle", "cat", "apple", "mango"})


@pytest.mark.real
@pytest.mark.parametrize(
    ("concept", "label"), [("person", "photographer with a camera"), ("woman", "astronaut"), ("spoon", "coffee cup")]
)
def test_a_starter_photo_is_left_out_for_all_that_it_shows(select, concept, label):
    selection = select(concept)
    assert label in {picture.label for picture in selection.left_out[concept]}
    assert label not in {picture.label for picture in selection.pictures}


@pytest.mark.real
def test_a_domain_says_which_pool_it_needs(select):
    assert "pool of paintings" in select("Canaletto").warnings[0]
    assert "pool of faces" in select("Taylor Swift").warnings[0]


@pytest.mark.real
def test_an_unlabelled_photo_of_a_kind_is_left_out(retriever, tmp_path):
    for photo in example_photos()[:3]:
        shutil.copy(photo.path, tmp_path)
    index = finish(retriever.index(read_folder(tmp_path)))
    selection = tpas(retriever, index, Concepts.parse("animal", "lion"), Settings())
    assert [picture.path.name for picture in selection.left_out["animal"]] == ["chelsea.png"]
