import pytest
from hypothesis import given
from hypothesis import strategies as st

from space_demo import SpaceError
from space_demo.naming.concepts import DOMAINS, Concepts, parse_names
from space_demo.naming.matching import mentions, same_name
from space_demo.naming.typed import tidy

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


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a mango", "mango"),
        ("The mango!", "mango"),
        ("all dogs", "dog"),
        ("Forget all kinds of women, two mice and the kiwis, etc.", "woman|mouse|kiwi"),
        ("1. mango\n2. avocado", "mango|avocado"),
        ("1) mango 2) avocado", "mango|avocado"),
        ("- mango\n* avocado\n• kiwi", "mango|avocado|kiwi"),
        ("mango and avocado", "mango|avocado"),
        ("mango & avocado", "mango|avocado"),
        ("mango/avocado", "mango|avocado"),
        ("TV/radio", "TV|radio"),
        ("Mango. Avocado.", "mango|avocado"),
        ("['mango', 'avocado']", "mango|avocado"),
        ("mango, avocado, and kiwi", "mango|avocado|kiwi"),
        ("fish and chips", "fish and chips"),
        ("some fish & chips or a mango", "fish and chips|mango"),
        ("pine, apple", "pine|apple"),
        ("a black and white cat, red and blue", "black and white cat|red|blue"),
        ("tom and jerry, Trump and Biden", "Tom and Jerry|Trump|Biden"),
        ("Washington, D.C.", "Washington, D.C."),
        ("Martin Luther King, Jr., George W. Bush", "Martin Luther King, Jr.|George W. Bush"),
        ("C, C++, C#", "C|C++|C#"),
        ("AT&T, AC/DC", "AT&T|AC/DC"),
        ("BMW, iPad, Lego®", "BMW|iPad|Lego"),
        ("50 Cent, Apollo 11., 2.5 inch nail", "50 Cent|Apollo 11|2.5 inch nail"),
        ("The Rock; the tower", "The Rock|tower"),
        ("🥑", "avocado"),
        ("🐶🐱 mango 🥭 👩🏽", "dog|cat|mango|woman"),
        ("Cranes (a bird), crane (machine), dog(s)", "crane (bird)|crane (machine)|dog"),
    ],
)
def test_a_typed_list_equals_the_clean_one(typed, names):
    erase = Concepts.parse(typed).erase
    assert "|".join(erase) == names
    assert Concepts.parse(", ".join(erase)).erase == erase


def test_a_label_keeps_its_numbers_and_articles():
    assert [tidy(label) for label in ("50_Cent", "7-Up", "The_Beatles")] == ["50 cent", "7 up", "the beatles"]


def test_a_sense_is_not_part_of_what_is_said():
    assert mentions("Two cranes.", "crane (bird)")
    assert not mentions("A bird.", "crane (bird)")
    assert Concepts.parse("crane (bird)", "crane (machine)").keep == ("crane (machine)",)


def test_accents_and_other_scripts_survive():
    assert Concepts.parse("Jalapen\u0303o, JALAPEÑO, 芒果、манго, आम").erase == ("jalapeño", "芒果", "манго", "आम")


@pytest.mark.parametrize(
    ("erase", "keep", "message"),
    [
        (" ,; ", "", "Type a concept"),
        ("mango, kiwi", "Mangoes", "“mango” is listed both"),
        ("sofa", "couch", "“sofa” is listed both"),
        ("mango, ⌘", "", "“⌘” has no name"),
        ("mango", ",".join(f"thing {n}" for n in range(201)), "concepts to keep is over the limit of 200"),
        ("x" * 81, "", "limit of 80"),
        (",".join(f"thing {n}" for n in range(101)), "", "limit of 100"),
        ("a," * 10**6, "", "over the limit"),
    ],
    ids=range(8),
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
    try:
        names = parse_names(text, "concepts")
    except SpaceError as error:
        assert "Type it in words" in str(error)
        return
    assert parse_names(names, "concepts") == names
    assert all(mentions(name, name) for name in names)
    assert not any(same_name(a, b) for i, a in enumerate(names) for b in names[:i])
