"""Many visitors, through the real server's API."""

import os
import pickle
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from space_demo import Settings, SpaceError, load_erasure
from space_demo.concepts import Concepts
from space_demo.erase.training import Trainer
from space_demo.hosting import gpu
from space_demo.hosting.studio import Request, Studio
from space_demo.hosting.visitors import expire
from space_demo.pool.pictures import Picture
from space_demo.progress import finish
from tests.helpers import loopback, make_pool, send, serving, zip_folder


@pytest.fixture(scope="module")
def server(hosting):
    with serving(hosting) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return Client(server[1], verbose=False, analytics_enabled=False)


def asked(studio, concept="mango", **settings):
    return Request(Concepts.parse(concept), next(iter(studio.pools)), Settings(steps=2, **settings))


def test_the_three_endpoints(server, client, space, photo, tmp_path):
    assert server[1].startswith("http://127.0.0.1:")
    assert sorted(client.view_api(return_format="dict")["named_endpoints"]) == ["/anchors", "/chat", "/erase"]
    found = client.predict("Mangoes", api_name="/anchors")
    assert (len(found["anchors"]["mango"]), found["left_out"]) == (6, {"mango": 5})
    made = client.predict("mango", method="instant", api_name="/erase")
    said = client.predict(made["erasure"], handle_file(photo), "What is this?", api_name="/chat")
    assert zipfile.is_zipfile(made["zip"])
    *_, expected = space.chat(load_erasure(made["zip"]), photo, "What is this?")
    assert (said["original"], said["erased"]) == expected


def test_a_visitor_cannot_name_a_path_an_address_or_another_visitor(client, pool, photo):
    key = client.predict("kiwi", method="instant", api_name="/erase")["erasure"]
    for source in (str(pool), "hf:some/set", "../.."):
        with pytest.raises(AppError, match="not on offer"):
            client.predict("mango", pool=source, api_name="/anchors")
    for guess in ("0" * 32, "..", ""):
        with pytest.raises(AppError, match="not yours"):
            client.predict(guess, handle_file(photo), "Hi", api_name="/chat")
    with pytest.raises(AppError, match=r"cannot be accessed|never uploaded"):
        client.predict(key, {"path": str(photo)}, "Hi", api_name="/chat")
    visits = []
    with (
        loopback(lambda handler: (visits.append(handler.path), send(handler, photo.read_bytes()))) as url,
        pytest.raises(AppError, match="does not open addresses"),
    ):
        client.predict(key, handle_file(f"{url}/a.png"), "Hi", api_name="/chat")
    assert not visits


@pytest.mark.parametrize(
    ("message", "refusal"), [(" ", "Type a message"), ("x" * 2001, "limit of 2,000")], ids=["blank", "long"]
)
def test_bad_messages_are_refused_plainly(message, refusal, client, photo):
    key = client.predict("kiwi", method="instant", api_name="/erase")["erasure"]
    with pytest.raises(AppError, match=refusal):
        client.predict(key, handle_file(photo), message, api_name="/chat")


def test_visitors_keep_their_own_and_share_identical_work(server, tmp_path):
    studio, _ = server
    one, other = studio.visitors.new(), studio.visitors.new()
    run, stages = finish(studio.erase(one, asked(studio, "plum"))), []
    with pytest.raises(SpaceError, match="not yours"):
        other.erasure(run)
    shared = finish(studio.erase(other, asked(studio, "Plums")), stages.append)
    assert not stages
    assert other.erasure(shared).edit.write.equal(one.erasure(run).edit.write)

    name = one.upload(zip_folder(make_pool(tmp_path / "own", seed=9), tmp_path / "own.zip"))
    private = replace(asked(studio), pool=name)
    digests = {source.digest for source in one.erasure(finish(studio.erase(one, private))).record.pictures}
    cached = [path for path in Path(os.environ["SPACE_CACHE"]).rglob("*") if path.name in digests]
    assert cached
    assert all(path.is_relative_to(one.folder) for path in cached)
    with pytest.raises(SpaceError, match="not on offer"):
        finish(studio.erase(other, private))

    os.utime(one.folder, (0, time.time() - 121 * 60))
    expire(studio.visitors.root)
    assert (one.folder.exists(), other.folder.exists()) == (False, True)


def test_chat_answers_while_somebody_erases(client, photo, monkeypatch):
    key = client.predict("kiwi", method="instant", api_name="/erase")["erasure"]
    entered, answered, retention = threading.Event(), threading.Event(), Trainer.retention

    def held(*args, **options):
        entered.set()
        answered.wait(60)
        return retention(*args, **options)

    monkeypatch.setattr(Trainer, "retention", held)
    job = client.submit("quince", api_name="/erase")
    assert entered.wait(60)
    assert client.predict(key, handle_file(photo), "Hi", api_name="/chat")["original"]
    assert not job.done()
    answered.set()
    job.result()


def test_a_login_guards_the_api(hosting):
    with serving(hosting.model_copy(update={"login": "class:secret"})) as (_, url):
        assert httpx.get(f"{url}config").status_code == 401
        assert Client(url, auth=("class", "secret"), verbose=False).predict("pear", api_name="/anchors")["anchors"]


def test_a_model_that_cannot_load_ends_in_a_message(hosting, tmp_path):
    with (
        serving(hosting.model_copy(update={"model": str(tmp_path)})) as (_, url),
        pytest.raises(AppError, match="could not be loaded"),
    ):
        Client(url, verbose=False).predict("pear", api_name="/erase")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_job_runs_in_zerogpus_forked_worker(hosting, photo, monkeypatch):
    """The real `spaces` wrapper forks and pickles. Only its scheduler and its CUDA start-up are stood in for."""
    from spaces.config import Config
    from spaces.zero import client, wrappers

    seconds = []

    def schedule(duration, **_):
        seconds.append(duration.total_seconds())
        return SimpleNamespace(allowToken="token", nvidiaIndex=0, nvidiaUUID="", idle=False)

    monkeypatch.setattr(client, "schedule", schedule)
    monkeypatch.setattr(client, "release", lambda *_, **__: None)
    monkeypatch.setattr(client, "get_duration_seconds", lambda *_: 60)
    monkeypatch.setattr(wrappers, "worker_init", lambda **_: None)
    with monkeypatch.context() as zero_gpu:
        zero_gpu.setattr(Config, "zero_gpu", True)
        studio = Studio(hosting)
        studio.start()

    visitor, picture = studio.visitors.new(), Picture.at(photo)
    erasure = visitor.erasure(finish(studio.erase(visitor, asked(studio, "lime", seed=5))))
    answers = list(studio.chat(erasure, photo, "What is this?", []))
    assert answers == list(studio.space.chat(erasure, photo, "What is this?"))
    assert finish(studio.score(visitor, erasure)).of("original")
    assert pickle.dumps(studio.look(gpu.strength_job, erasure, picture, 1.0))
    assert len(studio.look(gpu.attack_job, erasure, picture, visitor.folder)) == 2
    with pytest.raises(SpaceError, match="Type a message"):
        list(studio.chat(erasure, photo, "", []))
    assert studio.look(pid_job) != os.getpid()
    assert len(seconds) == 7
    assert max(seconds) <= 90


def pid_job(_space):
    return os.getpid()
