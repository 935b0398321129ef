"""A visitor's day on ZeroGPU, which refuses a request unless 1.5 times the seconds that it asks for are left."""

import time
from functools import partial

import pytest

from space_demo.hosting import gpu
from space_demo.hosting.desk import Desk
from space_demo.hosting.state import STRENGTHS
from space_demo.hosting.studio import Studio
from space_demo.pool.starter import example_photos
from space_demo.ui.actions import perform
from space_demo.ui.lessons import SCREENS
from space_demo.ui.views import regions

DAY, MARGIN = 120, 1.5
USED = 1 / 5  # ZeroGPU charges the time that a job took. We assume this share of what it asked for.
SLIDES = [
    *(("strength", {"value": stop}) for stop in (0, 2, STRENGTHS.index(1))),
    *(("dial", {"name": name, "value": "-1"}) for name in ("epsilon", "cut")),
    *(("dial", {"name": name, "value": "3"}) for name in ("step", "tokens")),
]


@pytest.fixture
def requests(monkeypatch):
    """The name of each job that is sent to the GPU, with the seconds that it asks for."""
    sent, run = [], gpu.Worker.run

    def noting(worker, job, seconds, *args):
        sent.append((job.__name__, seconds))
        return run(worker, job, seconds, *args)

    monkeypatch.setattr(gpu.Worker, "run", noting)
    monkeypatch.setattr(gpu, "ANSWER_TOKENS", 6)
    return sent


@pytest.fixture
def studio(hosting, tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_CACHE", str(tmp_path))  # so that no other test has made the erasures already
    studio = Studio(hosting)
    studio.metered = True
    studio.start()
    return studio


def act(desk, action, **arguments):
    """Then draw the page whenever it changes, as a browser has it done, until nothing is left running."""
    perform(desk, action, arguments)
    drawn = None
    while desk.jobs.running() or drawn != desk.version:
        desk.jobs.last_seen = time.monotonic()
        if drawn != desk.version:
            drawn = desk.version
            regions(desk)
        time.sleep(0.03 if desk.jobs.running() else 0)


def test_the_demo_and_every_lesson_fit_in_a_day_and_no_slider_asks_for_the_gpu(studio, requests):
    desk = Desk(studio, studio.visitors.new())
    do = partial(act, desk)

    def slide_everything():
        before = len(requests)
        for action, arguments in SLIDES:
            do(action, **arguments)
        assert requests[before:] == []

    do("arrive")
    do("preview", value="cat")
    do("show_me")
    do("ask", value="Describe it.")
    do("panel", value="spectra")
    slide_everything()
    do("score", value=desk.state.run)
    for screen in SCREENS:
        do("lesson", value=screen.number)
        control = screen.content["control"]
        if press := {"labels": "train_paper", "leaks": "attack"}.get(control):
            do(press, value=desk.state.run)
        if control == "leaks":
            do("ask_afresh", value="Which animal is it?")
        if control in ("reading", "strength", "epsilon", "collapse"):
            for photo in (example_photos()[-1], example_photos()[0]):
                do("photo", value=photo.digest)
        slide_everything()

    assert not [job.problem for job in desk.jobs.lanes.values() if job.problem]
    assert {"evaluate_job", "epsilons_job", "attack_job", "odds_job"} <= {name for name, _ in requests}
    assert len(requests) <= 24
    left = DAY
    for name, seconds in requests:
        assert MARGIN * seconds <= left, (name, requests)
        left -= USED * seconds


def test_a_class_shares_a_lessons_measurements_but_not_those_of_anyones_own_photo(studio, requests, photo):
    gate = next(screen for screen in SCREENS if screen.content["control"] == "strength")
    for _ in range(3):
        desk = Desk(studio, studio.visitors.new())
        act(desk, "erase_example")
        act(desk, "lesson", value=gate.number)
        own = desk.visitor.add_photo(photo)
        act(desk, "photo", value=own.digest)
    assert [name for name, _ in requests].count("strengths_job") == 1 + 3
