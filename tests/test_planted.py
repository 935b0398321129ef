"""Teach a tiny model to name patterns as fruit, and see each method take one of those names away."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from space_demo import Settings, Space
from space_demo.erase.asks import naming
from space_demo.erase.recipe import RECIPE
from space_demo.erase.settings import METHODS
from space_demo.pictures import Picture
from space_demo.scoring.check import verdict
from space_demo.scoring.trials import Outcome, Trial
from space_demo.vlm.likelihood import read

ROWS, COLUMNS = np.indices((32, 32)) // 2 % 2
PATTERNS = {"mango": ROWS ^ COLUMNS, "pear": ROWS, "plum": COLUMNS, "lime": np.full((32, 32), 0.5)}
PATTERNS["papaya"] = 0.6 * PATTERNS["mango"] + 0.4 * PATTERNS["plum"]  # a look-alike
QUESTION = "What is it?"
EPSILON = 0.1  # the default would protect a quarter of so narrow a tower
# The toy is very sure of itself.
HARDER = {"paper": {"strength": 3}, "siu": {"steps": 30}, "ispf": {"steps": 10, "learning_rate": 0.5}}


def patterned(folder, seed):
    for number, (label, pattern) in enumerate(PATTERNS.items()):
        (folder / label).mkdir(parents=True)
        for each in range(4):
            noise = np.random.default_rng([seed, number, each]).normal(0, 20, (32, 32, 3))
            pixels = (255 * pattern[..., None] + noise).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / label / f"{each}.png")
    return folder


def features_in(space, folder, label):
    return space.vlm.features([Picture.at(path).load() for path in sorted((folder / label).iterdir())])


def chance(space, features, name, edit=None, after=""):
    readings = read(space.vlm, space.vlm.tokens(features, edit), [[naming(name + after, QUESTION)]] * len(features))
    return torch.stack([row[0].log_prob for row in readings]).exp().mean()


@pytest.fixture(autouse=True)
def gates_for_a_toy(monkeypatch):
    """Here a pattern is most of what a patch holds, where a real concept is a small part. So it takes longer writes."""
    longer = {name: 4 * getattr(RECIPE, name) for name in ("away_from_concept", "towards_substitute")}
    monkeypatch.setattr("space_demo.erase.gate.RECIPE", replace(RECIPE, **longer))


@pytest.fixture(scope="module")
def planted(models, tmp_path_factory):
    """The language model learns the names, and the retriever's embedding of each becomes that of its pattern."""
    space = Space(models["idefics3"], retriever=models["retriever"], dtype="float32")
    root = tmp_path_factory.mktemp("planted")
    pool, unseen = patterned(root / "pool", 0), patterned(root / "unseen", 1)
    features = {label: features_in(space, pool, label) for label in PATTERNS}
    taught = torch.nn.ModuleList([space.vlm.language, space.vlm.head]).requires_grad_()
    optimizer = torch.optim.Adam(taught.parameters(), 5e-3)
    for _ in range(60):
        sum(-chance(space, rows, label, after=".").log() for label, rows in features.items()).backward()
        optimizer.step()
        optimizer.zero_grad()
    taught.requires_grad_(False)
    space.vlm.revision = "planted"

    tail, readout = space.vlm.tail, space.retriever.readout
    patches = {label: tail.final_norm(tail.patches(rows)).mean((0, 1)) for label, rows in features.items()}
    names = {label: normalize(torch.linalg.solve(readout.T, patch), dim=0) for label, patch in patches.items()}
    table = torch.stack(list(names.values()))
    rows = {label: row for row, label in enumerate(names)}
    space.retriever.embed_names = lambda asked: table[[rows.get(name, rows["lime"]) for name in asked]]
    return space, pool, {label: features_in(space, unseen, label) for label in PATTERNS}


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.start])
def test_each_method_removes_a_planted_concept(method, planted):
    space, pool, unseen = planted
    settings = Settings(method, epsilon=EPSILON, **HARDER.get(method, {}))
    erasure = space.erase("mango", pool, question=QUESTION, settings=settings)
    assert chance(space, unseen["mango"], "mango") > 0.9
    assert chance(space, unseen["mango"], "mango", erasure.edit) < 0.1
    if METHODS[method].projector:
        assert all(chance(space, unseen[label], label, erasure.edit) > 0.8 for label in ("pear", "plum", "lime"))
        assert "names it" not in erasure.record.checks["mango"].reason


@pytest.mark.parametrize("method", ["instant", "space"])
def test_the_substitute_is_seen_instead(method, planted):
    space, pool, unseen = planted
    settings = Settings(method, epsilon=EPSILON)
    edits = {
        name: space.erase("mango", pool, question=QUESTION, settings=settings, instead=name).edit
        for name in ("pear", "plum")
    }
    for chosen, other in (("pear", "plum"), ("plum", "pear")):
        assert chance(space, unseen["mango"], chosen, edits[chosen]) > 2 * chance(
            space, unseen["mango"], chosen, edits[other]
        )


def test_the_check_tells_of_an_erasure_that_did_nothing_or_cannot_be_checked(planted):
    space, pool, _ = planted
    checks = space.erase(
        "mango, durian", pool, question=QUESTION, settings=Settings("paper", steps=1, strength=0.1)
    ).record.checks
    assert {name: check.verdict for name, check in checks.items()} == {
        "mango": "did not work",
        "durian": "could not check",
    }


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
