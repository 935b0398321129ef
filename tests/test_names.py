import pytest
from hypothesis import given
from hypothesis import strategies as st

from space_demo import SpaceError
from space_demo.concepts import DOMAINS, Concepts, parse_names, tidy
from space_demo.names import mentions, same_name

PAPER_NAMES = st.sampled_from([name for domain in DOMAINS.values() for name in (*domain.targets, *domain.keep)])
CASES = st.sampled_from([str.lower, str.upper, str.title])


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Two ripe Mangoes.", "mango", True),
        ("mangos", "mango", True),
        ("A mangosteen", "mango", False),
        ("A pineapple", "apple", False),
        ("claude-monet", "Claude Monet", True),
        ("A Shih-Tzu!", "Shih Tzu", True),
        ("albrecht durer", "Albrecht Dürer", True),
        ("Passionfruit.", "passion fruit", True),
        ("Lychees", "litchi", True),
        ("an old wireless", "radio", True),
        ("two buses", "bus", True),
        ("a bu", "bus", False),
        ("one dog", "dogs", True),
        ("Hans Holbein the Younger", "Hans Holbein the Younger", True),
        ("这是芒果。", "芒果", True),
        ("", "mango", False),
    ],
)
def test_matching(text, name, expected):
    assert mentions(text, name) is expected


def test_a_name_inside_a_longer_one_is_no_mention():
    assert not mentions("Cherry tomatoes.", "cherry", ["cherry tomato"])
    assert mentions("A cherry and a cherry tomato.", "cherry", ["cherry tomato"])
    assert mentions("Cherry tomatoes.", "cherry tomato", ["cherry"])


@pytest.mark.parametrize(
    "typed", ["Mangoes; AVOCADOS", "mango\r\navocado\r\n", "\ufeff mango ，avocado, Mangos,", '"mango", avocado.']
)
def test_concepts_as_people_type_them(typed):
    assert Concepts.parse(typed) == Concepts(("mango", "avocado"), (), DOMAINS["fruit"].question)


def test_accents_and_other_scripts_survive():
    assert Concepts.parse("Jalapen\u0303o, JALAPEÑO, 芒果、манго, आम").erase == ("jalapeño", "芒果", "манго", "आम")


@pytest.mark.parametrize(
    ("erase", "keep", "message"),
    [
        (" ,; ", "", "Type a concept"),
        ("mango, kiwi", "Mangoes", "“mango” is listed both"),
        ("x" * 81, "", "limit of 80"),
        (",".join(f"thing {n}" for n in range(21)), "", "limit of 20"),
        ("a," * 10**6, "", "over the limit"),
    ],
    ids=range(5),
)
def test_refusals_name_their_cause(erase, keep, message):
    with pytest.raises(SpaceError, match=message):
        Concepts.parse(erase, keep)


def test_adding_a_kept_concept_stops_keeping_it():
    added = Concepts.parse("mango", "kiwi, pear").adding("Kiwis")
    assert (added.erase, added.keep) == (("mango", "kiwi"), ("pear",))


@pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)
def test_each_of_the_papers_domains_parses_to_itself(domain):
    concepts = Concepts.parse(domain.targets, domain.keep)
    assert (list(concepts.erase), list(concepts.keep), concepts.question) == (
        domain.targets,
        domain.keep,
        domain.question,
    )


@given(PAPER_NAMES, CASES, st.sampled_from(" -_"), st.text(" .,!?\n", max_size=3))
def test_a_name_is_found_however_it_is_written(name, case, joint, tail):
    written = case(name).replace(" ", joint)
    assert mentions(f"It looks like {written}{tail}", name)
    assert tidy(written) == name


@given(st.text(max_size=30))
def test_any_text_parses_to_distinct_stable_names(text):
    names = parse_names(text, "concepts")
    assert parse_names(names, "concepts") == names
    assert all(mentions(name, name) for name in names)
    assert not any(same_name(a, b) for i, a in enumerate(names) for b in names[:i])
