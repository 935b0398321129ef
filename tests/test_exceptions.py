"""Lists that say what not to erase, and lists that could mean two things."""

import pytest

from space_demo import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.naming.typed import rejoined

WORDINGS = (
    *("except", "except for", "except:", "EXCEPT", "excepting", "excluding", "excl.", "with the exception of"),
    *("other than", "apart from", "aside from", "besides", "save for", "but", "but not", "but no", "but keep"),
    *("not", "and not", "no", "not including", "without", "w/o", "minus", "keep", "keeping", "but don't erase"),
)


def read(typed):
    concepts = Concepts.parse(typed)
    return f"{'|'.join(concepts.erase)} - {'|'.join(concepts.keep)}".removesuffix(" - ")


@pytest.mark.parametrize("wording", WORDINGS)
def test_every_wording_in_every_layout(wording):
    layouts = ("dogs {} poodles", "all dogs, {} the poodles.", "dogs ({} poodles)", "dogs - {} poodles")
    for typed in (layout.format(wording) for layout in (*layouts, "dogs {}\r\npoodle", "dogs\n{} poodles")):
        assert read(typed) == "dog - poodle", typed
        assert read(typed.split()) == "dog - poodle", typed  # as a command gets it, with no quotes


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("all\nfruit\napart\nfrom\nbananas", "fruit - banana"),
        ("all\nkinds\nof\ndogs\nand\na\ncat", "dog|cat"),
        ("dogs\nexcept\ngolden\nretrievers\nand\npugs", "dog - golden retriever|pug"),
        ("dogs except:\n- poodle\n- pug\n\ncats", "dog|cat - poodle|pug"),
        ("dogs except poodles, pugs and beagles", "dog - poodle|pug|beagle"),
        ("dogs except poodles\ncats", "dog|cat - poodle"),
        ("dogs except poodles; cats", "dog|cat - poodle"),
        ("dogs (except poodles, wolves), cats", "dog|cat - poodle|wolf"),
        ("dogs except poodles, fruit except bananas", "dog|fruit - poodle|banana"),
        ("dogs, not poodles, not pugs", "dog - poodle|pug"),
        ("cat but not lions nor bicycles", "cat - lion|bicycle"),
        ("mango, not papaya and peach", "mango - papaya|peach"),
        ("Pokemon except Pikachu and Eevee", "Pokemon - Pikachu|Eevee"),
        ("crane (bird, not truck)", "crane (bird) - truck"),
        ("birds (except crane (bird))", "bird - crane (bird)"),
        ("cat, no entry sign, do not disturb sign", "cat|no entry sign|do not disturb sign"),
        ("castle keep\nman without a hat, No Doubt", "castle keep|man without a hat|No Doubt"),
        ("butter, knot, nose", "butter|knot|nose"),
        ("forks and spoon holders, cat and car door", "fork|spoon holders|cat|car door"),
        ("fork, spoon holder", "fork|spoon holder"),
    ],
)
def test_a_clear_list_is_read_rightly(typed, expected):
    assert read(typed) == expected
    concepts = Concepts.parse(typed)
    assert Concepts.parse(concepts.erase, concepts.keep) == concepts


@pytest.mark.parametrize(
    ("typed", "question"),
    [
        ("dogs except poodles, cats", "Is “cat” to be erased or kept"),
        ("dogs\nexcept\npoodles\ncats", "Is “cat” to be erased or kept"),
        ("dogs except poodles\npugs", "Is “pug” to be erased or kept"),
        ("animals except dogs except poodles", "Is “poodle” to be erased or kept"),
        ("everything except cats", "Name what to erase before “except”"),
        ("all but cats", "Name what to erase before “but”"),
        ("not cats", "Name what to erase"),
        ("dogs except", "what to keep after it"),
        ("fork and spoon holder", "one thing or two"),
        ("a cat & dog shampoo", "one thing or two"),
    ],
)
def test_an_ambiguous_list_gets_a_question(typed, question):
    with pytest.raises(SpaceError, match=question):
        Concepts.parse(typed)


def test_what_to_keep_takes_no_exceptions():
    with pytest.raises(SpaceError, match="takes no exceptions"):
        Concepts.parse("cat", keep="dogs except poodles")


def test_a_name_typed_with_no_quotes_stays_whole():
    assert read(rejoined(["passion", "fruit", "cat", "fish", "Great", "Danes"])) == "passion fruit|cat|fish|Great Dane"
    assert read(rejoined(["cherry,", "tomato"])) == "cherry|tomato"
    with pytest.raises(SpaceError, match="Is “cherry tomato” one name"):
        rejoined(["cherry", "tomato"])
