"""Teach a tiny model to name patterns as fruit, and see the baselines take one of those names away.

Our own methods work from what a name means, which only real weights know: see test_real.py.
"""

import numpy as np
import pytest
import torch
from PIL import Image

from space_demo import Settings, Space
from space_demo.erase.methods import METHODS
from space_demo.erase.wordings import naming
from space_demo.pictures import Picture
from space_demo.vlm.likelihood import read

ROWS, COLUMNS = np.indices((32, 32)) // 2 % 2
PATTERNS = {"mango": ROWS ^ COLUMNS, "pear": ROWS, "plum": COLUMNS, "lime": np.full((32, 32), 0.5)}
PATTERNS["papaya"] = 0.6 * PATTERNS["mango"] + 0.4 * PATTERNS["plum"]  # a look-alike
QUESTION = "What is it?"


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
    readings = read(
        space.vlm, space.vlm.tokens(features, edit), [[naming(name + after, QUESTION)]] * len(features), [edit]
    )
    return torch.stack([row[0].log_prob for row in readings]).exp().mean()


@pytest.fixture(scope="module")
def planted(models, tmp_path_factory):
    """The language model learns the names."""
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

    return space, pool, {label: features_in(space, unseen, label) for label in PATTERNS}


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.needs_photos])
def test_each_baseline_that_sees_photos_removes_a_planted_concept(method, planted):
    space, pool, unseen = planted
    settings = Settings(method, steps=40)  # this model is far surer of its few names than a real one
    erasure = space.erase("mango", pool, question=QUESTION, settings=settings)
    assert chance(space, unseen["mango"], "mango") > 0.9
    assert chance(space, unseen["mango"], "mango", erasure.edit) < 0.1


def test_the_check_tells_of_an_erasure_that_did_nothing_or_cannot_be_checked(planted):
    space, pool, _ = planted
    checks = space.erase(
        "mango, durian", pool, question=QUESTION, settings=Settings("paper", steps=1, strength=0.1)
    ).record.checks
    assert {name: check.verdict for name, check in checks.items()} == {
        "mango": "did not work",
        "durian": "could not check",
    }
