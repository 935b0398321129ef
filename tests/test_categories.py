"""Kinds, siblings and substitutes: the lexicon, and what Concepts and TPAS do with it."""

import pytest

from space_demo import SpaceError
from space_demo.naming import lexicon
from space_demo.naming.concepts import DOMAINS, Concepts
from space_demo.naming.matching import same_name
from tests.helpers import make_pool


@pytest.mark.parametrize(
    ("name", "among", "not_among"),
    [
        ("dogs", "husky, beagle, puppy, chow", "dog, wolf, hot dog"),
        ("fruit", "apple, banana, kiwi", "date, tomato"),
        ("vehicle", "car, bus, bicycle, airplane", "wheel"),
        ("people", "man, woman, child, boy, girl, human", "boxer"),
        ("cat", "kitten, tabby", "lion, lynx"),
        ("bird", "eagle, duck", "kiwi, crane"),
        ("couch", "sofa", "couch"),
    ],
)
def test_kinds_are_familiar_and_in_their_everyday_sense(name, among, not_among):
    kinds = lexicon.kinds(name)
    assert set(among.split(", ")) <= set(kinds)
    assert set(kinds).isdisjoint(not_among.split(", "))
    assert len(kinds) <= lexicon.MOST_KINDS


@pytest.mark.parametrize(
    ("name", "ancestors"),
    [
        ("Doberman", ("dog", "animal")),
        ("cat", ("animal",)),
        ("Mangoes", ("fruit", "food")),
        ("kiwi", ("fruit", "food")),
        ("kiwi (bird)", ("bird", "animal")),
        ("crane (bird)", ("bird", "animal")),
        ("mouse", ("animal",)),
        ("mouse (computer)", ("device", "object")),
        ("bar", ("building", "place")),
        ("jaguar (car)", ()),
        ("Pikachu", ()),
    ],
)
def test_ancestors_are_plain_words_nearest_first(name, ancestors):
    assert lexicon.ancestors(name) == ancestors


def test_siblings_are_the_look_alikes():
    assert set(DOMAINS["dogs"].keep) - {"dingo"} <= set(lexicon.siblings("Doberman"))
    assert {"papaya", "peach"} <= set(lexicon.siblings("mango"))
    assert "bathroom" in lexicon.siblings("kitchen")
    assert "cat" in lexicon.siblings("lion")


def test_no_sibling_is_a_kind_a_synonym_or_an_ancestor():
    for name in lexicon.vocabulary()[::25]:
        for sibling in lexicon.siblings(name):
            assert not (lexicon.is_a(sibling, name) or lexicon.is_a(name, sibling) or same_name(name, sibling))


def test_sorts_and_people():
    names = ("orange", "orange (color)", "Red", "watercolor", "running", "Pikachu")
    assert [*map(lexicon.sort_of, names)] == ["thing", "colour", "colour", "style", "action", "unknown"]
    assert [*map(lexicon.is_person, ("women", "chef", "Trump", "doll", "dog"))] == [True, True, True, False, False]


def test_a_kept_kind_stays_with_its_own_kinds():
    concepts = Concepts.parse("dogs except poodles", "puppy, animal")
    assert concepts.keep == ("puppy", "animal", "poodle")
    assert "beagle" in concepts.kinds["dog"]
    assert {"puppy", "poodle", "toy poodle"}.isdisjoint(concepts.kinds["dog"])
    assert concepts.erases("schipperke")  # too rare to be listed
    assert not any(map(concepts.erases, ("toy poodle", "puppy", "wolf")))


@pytest.mark.parametrize("concept", ["dog", "cat", "person", "husky", "sofa", "vehicle"])
def test_every_optional_kind_can_be_kept(concept):
    concepts = Concepts.parse(concept)
    for kind in concepts.optional_kinds(concept):
        assert kind not in Concepts.parse(concept, kind).kinds.get(concept, ())


@pytest.mark.parametrize(
    ("instead", "expected"),
    [
        ("", {}),
        ("a Toaster", {"cat": "toaster", "dog": "toaster", "fox": "toaster"}),
        ("lamp, lamp, animal", {"cat": "lamp", "dog": "lamp", "fox": "animal"}),
        ({"Dogs": "wolves"}, {"dog": "wolf"}),
    ],
)
def test_one_name_instead_of_all_or_one_each(instead, expected):
    assert Concepts.parse("cat, dog, fox", instead=instead).instead == expected


@pytest.mark.parametrize(
    ("instead", "message"),
    [
        ("lamp, toaster", "one for each of the 3 concepts"),
        ("Cats", "“cat” is being erased"),
        ("beagle", "“beagle” is being erased"),
        ({"lion": "lamp"}, "“lion” is not being erased"),
    ],
)
def test_a_substitute_that_cannot_work_is_refused(instead, message):
    with pytest.raises(SpaceError, match=message):
        Concepts.parse("cat, dog, fox", instead=instead)


def test_adding_keeps_the_substitutes_that_can_still_be_seen():
    added = Concepts.parse("cat, dog", instead="lamp, mango").adding("fruit")
    assert added.instead == {"cat": "lamp"}
    assert "mango" in added.kinds["fruit"]


def test_pictures_of_a_kind_are_left_out_unless_it_is_kept(space, tmp_path):
    pool = make_pool(tmp_path, ("beagle", "schipperke", "pug", "wolf", "cat"), each=2)
    selection = space.anchors("dog", pool, keep="pug")
    assert {picture.label for picture in selection.left_out["dog"]} == {"beagle", "schipperke"}
    assert {picture.label for picture in selection.pictures} == {"pug", "wolf", "cat"}
    assert any(note.startswith("Erased with “dog”: puppy, husky") for note in selection.notes)


@pytest.mark.parametrize(
    ("concept", "warning"),
    [("red", "is a colour"), ("cubism", "is a style"), ("running", "is an action"), ("cat dog", "put commas")],
)
def test_a_doubtful_concept_is_warned_of_before_the_run(space, pool, concept, warning):
    assert warning in " ".join(space.anchors(concept, pool).warnings)


def test_a_plain_concept_brings_no_warning(space, pool):
    assert space.anchors("mango", pool).warnings == []
