"""A visit on ZeroGPU, through the real `spaces` package. Only its scheduler and CUDA start-up are stood in for."""

import json
import os
import shutil
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import pytest

from space_demo.erase import preparing
from space_demo.hosting import gpu, upkeep, zero_gpu
from space_demo.hosting import service as serving
from space_demo.hosting.service import Service
from space_demo.hosting.session import Session
from space_demo.hosting.state import STRENGTHS
from space_demo.pool.starter import example_photos
from space_demo.progress import finish
from space_demo.storage import cache_root
from space_demo.ui.lessons import SCREENS
from space_demo.ui.plan import plan
from tests.helpers import act, loopback

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Error while:UserWarning")

DAY = 120  # an anonymous visitor's seconds
GRANT = {"idle": False, "nvidiaIndex": 0, "nvidiaUUID": "", "allowToken": "allowed"}
REFUSALS = {
    "out of runs": (429, {"left": 100, "wait": 0}),
    "out of seconds": (429, {"left": 3, "wait": 3600}),
    "too long": (429, {"left": 100, "wait": -1}),
    "no card": (503, {}),
    "expired token": (401, {}),
}


@dataclass
class Scheduler:
    """Answers as ZeroGPU's does, and notes what was asked of it."""

    refusal: str = ""
    asked: list[dict] = field(default_factory=list)

    def respond(self, handler):
        address = urlsplit(handler.path)
        status, body = 200, {}
        if address.path == "/schedule":
            self.asked.append(dict(parse_qsl(address.query)))
            status, body = REFUSALS.get(self.refusal, (200, GRANT))
        handler.send_response(status)
        handler.send_header("Content-Type", "application/json")
        handler.send_header("Content-Length", str(len(content := json.dumps(body).encode())))
        handler.end_headers()
        handler.wfile.write(content)


@pytest.fixture
def scheduler(monkeypatch):
    from spaces.config import Config
    from spaces.zero import lifecycle, utils
    from spaces.zero.wrappers._worker import Worker

    scheduler = Scheduler()
    with loopback(lambda handler: scheduler.respond(handler)) as url:
        monkeypatch.setenv("SPACES_ZERO_GPU", "true")
        shutil.rmtree(cache_root() / upkeep.RESULTS, ignore_errors=True)  # which other tests may have made
        monkeypatch.setattr(lifecycle, "_zerogpu_mode_enabled", True)
        monkeypatch.setattr(Config, "zero_device_api_url", url)
        monkeypatch.setattr(utils, "self_cgroup_device_path", lambda: "/")
        monkeypatch.setattr(Worker, "initialize", lambda _: None)
        monkeypatch.setattr(gpu, "ANSWER_TOKENS", 4)
        yield scheduler


@pytest.fixture
def service(hosting, scheduler):
    service = Service(hosting)
    service.start()
    return service


def arrive(service, token="theirs"):
    from spaces.zero import context

    session = Session(service, service.visitors.new())
    if token:
        with context.set_context_var(context.ZeroGPUContext(headers={"x-ip-token": token})):
            session.caller.context = copy_context()
    act(session, "arrive")
    act(session, "method", value="space")
    act(session, "setting", name="steps", value="2")
    return session


def shows_its_erasure(session):
    shown = plan(session)
    return bool(shown.selected.erasure.record.losses and shown.checks and shown.conversation[-1].job.done)


def test_a_whole_visit_spends_runs_only_on_training_and_scoring(service, scheduler):
    session = arrive(service)
    do = partial(act, session)
    assert plan(session).conversation[0].job.done
    do("preview", value="mango")
    assert plan(session).glow
    assert scheduler.asked == []

    do("erase", value="mango")
    assert shows_its_erasure(session)
    assert len(scheduler.asked) == 1

    do("ask", value="Describe it.")
    do("strength", value=STRENGTHS.index(3))
    do("photo", value=example_photos()[-1].digest)
    trained = session.state.run
    do("method", value="instant")
    do("select", value=trained)
    do("arrive")
    for screen in SCREENS:
        do("lesson", value=screen.number)
        assert not (job := plan(session).measuring) or job.done
    do("attack", value=session.state.run)
    assert len(scheduler.asked) == 1

    do("score", value=session.state.run)
    assert (len(scheduler.asked), session.notice) == (2, "")
    assert all(run["token"] == "theirs" and int(run["durationSeconds"]) <= DAY / 2 for run in scheduler.asked)


def test_every_refusal_is_said_plainly_and_the_visit_goes_on(service, scheduler):
    session = arrive(service)
    for seed, scheduler.refusal in enumerate(REFUSALS):
        act(session, "setting", name="seed", value=str(seed))
        if not seed:
            act(session, "erase", value="kiwi")
        assert session.notice == (zero_gpu.QUOTA_SPENT if "out of" in scheduler.refusal else zero_gpu.NO_GPU)
        assert shows_its_erasure(session)
    assert len(scheduler.asked) == len(REFUSALS)


def test_nothing_is_sent_without_the_visitors_token(service, scheduler, monkeypatch):
    monkeypatch.setattr(zero_gpu, "TOKEN_SECONDS", 0)
    session = arrive(service, token="")
    act(session, "erase", value="kiwi")
    assert shows_its_erasure(session)
    assert (scheduler.asked, session.notice) == ([], zero_gpu.NO_GPU)


def test_a_large_model_answers_in_the_fork_but_is_calibrated_outside_it(hosting, scheduler, monkeypatch):
    calibrations, calibrate = [], preparing.prepare_model
    monkeypatch.setattr(
        serving, "prepare_model", lambda *args: calibrations.append(scheduler.asked[:]) or calibrate(*args)
    )
    monkeypatch.setattr(serving, "FAST_ON_A_CPU", 0)
    service = Service(hosting)
    service.start()
    session = arrive(service)
    assert scheduler.asked == []
    act(session, "erase", value="lime")
    assert shows_its_erasure(session)
    assert (len(scheduler.asked), calibrations) == (3, [[]])  # the erasure, its check and its answer

    for screen in SCREENS:
        act(session, "lesson", value=screen.number)
        assert not (job := plan(session).measuring) or job.done
        assert not session.notice
    act(session, "attack", value=session.state.run)
    assert not session.notice
    assert finish(service.look(session.caller, process_job)) != os.getpid()
    with pytest.raises(serving.SpaceError, match="Type a message"):
        list(service.chat(session.caller, session.selected.erasure, session.photo, [], ""))


def process_job(_space):
    return os.getpid()
