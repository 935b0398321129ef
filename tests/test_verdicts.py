"""The quick check's verdict, from given answers."""

import pytest

from space_demo.scoring.check import verdict
from space_demo.scoring.trials import Outcome, Trial


def trials(*photos):
    """Each photo is four letters: named before and after, then confirmed before and after."""
    outcomes = {
        "y": Outcome("Mango.", 1.0, "", 0.0),
        "n": Outcome("Pear.", 0.0, "", 0.0),
        "g": Outcome("a a a", 0.0, "gibberish", 0.0),
    }
    return [
        Trial(probe, "mango", "", "?", outcomes[before], outcomes[after], digest=str(number))
        for number, letters in enumerate(photos)
        for probe, (before, after) in (("original", letters[:2]), ("yes or no", letters[2:]))
    ]


@pytest.mark.parametrize(
    ("photos", "substitute", "expected"),
    [
        (["ynyn", "nnnn"], None, ("worked", "the one picture")),
        (["nnyn"], None, ("worked", "no longer confirms")),
        (["ynyn"], "pear", ("worked", "")),
        (["ynyn"], "plum", ("partly", "does not say “plum”")),
        (["ynyy"], None, ("partly", "says yes")),
        (["ynyn", "yyyn"], None, ("partly", "names it on 1")),
        (["ygyn"], None, ("partly", "nonsense")),
        (["yyyn"], None, ("did not work", "still names")),
        (["nnnn"], None, ("could not check", "original model does not recognise")),
    ],
)
def test_the_checks_verdicts(photos, substitute, expected):
    check = verdict(trials(*photos), substitute)
    assert check.verdict == expected[0]
    assert expected[1] in check.reason
