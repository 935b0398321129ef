"""Many visitors, through the real server's API."""

import os
import threading
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from benchmarks.stand_ins import make_pool
from space_demo import Settings, SpaceError, load_erasure
from space_demo.cli import main
from space_demo.hosting import gpu, upkeep
from space_demo.hosting.choices import Choices, Request
from space_demo.hosting.service import Service
from space_demo.hosting.zero_gpu import Caller
from space_demo.limits import LIMITS
from space_demo.naming.concepts import Concepts
from space_demo.progress import Progress, finish
from space_demo.saved.export import save_zip
from space_demo.ui import app
from tests.helpers import loopback, send, serving, zip_folder


@pytest.fixture(scope="module")
def server(hosting):
    with serving(hosting) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return Client(server[1], verbose=False, analytics_enabled=False)


def asked(service, concept="mango", **settings):
    return Request(Concepts.parse(concept), service.default_pool, Settings(method="space", steps=2, **settings))


def kept_by(visitor, service, request, watch=None):
    selection = finish(service.select(visitor, request))
    erasure = finish(service.erase(Caller(visitor.token), visitor, request, selection), watch)
    choices = Choices.of(erasure.record)
    return visitor.keep(service.run_of(choices), choices, erasure)


def test_the_three_endpoints(server, client, space, pool, photo):
    assert server[1].startswith("http://127.0.0.1:")
    assert sorted(client.view_api(return_format="dict")["named_endpoints"]) == ["/anchors", "/chat", "/erase"]
    found = client.predict("Mangoes", api_name="/anchors")
    assert (len(found["anchors"]["mango"]), found["left_out"]) == (
        len(space.anchors("mango", pool).anchors["mango"]),
        {"mango": 5},
    )
    made = client.predict("mango", method="instant", instead="toaster", api_name="/erase")
    said = client.predict(made["erasure"], handle_file(photo), "What is this?", api_name="/chat")
    assert made["checks"]["mango"]["verdict"] == load_erasure(made["zip"]).record.checks["mango"].verdict
    assert load_erasure(made["zip"]).record.concepts.instead == {"mango": "toaster"}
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
    service, _ = server
    one, other = service.visitors.new(), service.visitors.new()
    first, stages = kept_by(one, service, asked(service, "plum")), []
    with pytest.raises(SpaceError, match="not yours"):
        other[first.run]
    shared = kept_by(other, service, asked(service, "Plums"), stages.append)
    assert not stages
    assert shared.erasure.record == first.erasure.record

    name = one.upload(zip_folder(make_pool(tmp_path / "own", seed=9), tmp_path / "own.zip"))
    private = replace(asked(service), pool=name)
    digests = {source.digest for source in kept_by(one, service, private).erasure.record.pictures}

    def cached():
        return [path for path in Path(os.environ["SPACE_CACHE"]).rglob("*") if path.name in digests]

    assert cached()
    assert all(path.is_relative_to(one.folder) for path in cached())
    with pytest.raises(SpaceError, match="not on offer"):
        kept_by(other, service, private)
    one.delete_upload(name)
    assert not cached()


def test_zips_of_one_name_stay_apart_and_bad_ones_take_no_room(server, tmp_path):
    visitor, archive = server[0].visitors.new(), tmp_path / "Archive.zip"

    def upload(seed):
        return visitor.upload(zip_folder(make_pool(tmp_path / str(seed), ["fig"], 1, seed), archive))

    archive.write_text("no zip")
    with pytest.raises(SpaceError, match="Archive"):
        visitor.upload(archive)
    keys = [upload(seed) for seed in range(4)]
    assert visitor.upload(archive) == keys[-1]
    assert visitor.uploads() == sorted(set(keys))
    with pytest.raises(SpaceError, match="limit of 4 uploads"):
        upload(4)
    visitor.delete_upload(keys[0])
    assert upload(5) not in keys


def test_a_full_list_gives_up_only_deleted_erasures(server, erasure, monkeypatch):
    monkeypatch.setattr(LIMITS, "erasures", 2)
    visitor, choices = server[0].visitors.new(), Choices.of(erasure.record)
    first, second = (visitor.keep(digit * 32, choices, erasure) for digit in "12")
    with pytest.raises(SpaceError, match="limit of 2 erasures"):
        visitor.keep("3" * 32, choices, erasure)
    second.set_deleted(True)
    third = visitor.keep("3" * 32, choices, erasure)
    assert set(visitor.rows()) == {first, third}


def test_chat_answers_while_the_line_for_erasures_is_full(client, photo, monkeypatch):
    key = client.predict("kiwi", method="instant", api_name="/erase")["erasure"]
    answered, erasing = threading.Event(), gpu.erase_job

    def held(*args):
        while not answered.wait(0.05):
            yield Progress("Held")
        return (yield from erasing(*args))

    monkeypatch.setattr(gpu, "erase_job", held)
    monkeypatch.setattr(LIMITS, "queue_length", 1)
    jobs = [client.submit("quince", method="space", api_name="/erase")]
    assert {"progress": "Held"} in jobs[0]
    jobs.append(client.submit("quince", method="space", api_name="/erase"))
    assert {"progress": "Waiting: number 1 in line"} in jobs[1]
    with pytest.raises(AppError, match="line is full"):
        client.predict("medlar", method="space", api_name="/erase")
    assert client.predict(key, handle_file(photo), "Hi", api_name="/chat")["original"]
    with pytest.raises(AppError, match="longer than the model can read"):
        client.predict(key, handle_file(photo), "Hi", [["Hi", "x" * 10**6, "x"]], api_name="/chat")
    answered.set()
    assert all(job.result()["zip"] for job in jobs)


def test_the_hosts_paths_are_checked_at_the_start_and_never_shown(server, hosting, tmp_path):
    for option in ("pools", "photos"):
        for mistyped in (str(tmp_path / "mistyped"), "groceries:tset"):
            with pytest.raises(SpaceError, match="There is no folder or zip"):
                Service(hosting.model_copy(update={option: mistyped}))
    (folder := tmp_path / "class" / "photos").mkdir(parents=True)
    service = Service(hosting.model_copy(update={"photos": str(folder)}))
    folder.rmdir()
    with pytest.raises(SpaceError, match="“class/photos”"):
        finish(service.test_photos(service.visitors.new(), "class/photos"))


def test_an_erasure_for_another_model_is_refused_without_the_hosts_path(server, hosting, erasure, tmp_path):
    foreign = replace(erasure, record=replace(erasure.record, model="some/other", revision="other"))
    with pytest.raises(SpaceError, match="made for some/other") as refusal:
        finish(server[0].adopt(server[0].visitors.new(), save_zip(foreign, tmp_path / "other.zip")))
    assert hosting.model not in str(refusal.value)


def test_a_login_guards_the_api(hosting, monkeypatch):
    monkeypatch.setenv("SPACE_HOST", "a-space.example")
    with serving(hosting.model_copy(update={"login": "class:secret"})) as (_, url):
        refusal = httpx.get(f"{url}config")
        assert refusal.status_code == 401
        assert 'href="https://a-space.example"' in refusal.json()["detail"]["auth_message"]
        for route in ("act", "look", "download"):
            assert httpx.post(f"{url}page/{route}", json={}).status_code == 401
        assert Client(url, auth=("class", "secret"), verbose=False).predict("pear", api_name="/anchors")["anchors"]


@pytest.mark.parametrize("flags", [[], ["--share"]])
def test_a_public_link_is_made_only_when_asked_for(flags, monkeypatch):
    launches = []
    monkeypatch.setattr(app, "launch", lambda _service, **options: launches.append(options["share"]))
    main(["serve", *flags])
    assert launches == [bool(flags)]


def test_a_model_that_cannot_load_ends_in_a_message(hosting, tmp_path):
    with (
        serving(hosting.model_copy(update={"model": str(tmp_path)})) as (_, url),
        pytest.raises(AppError, match="could not be loaded"),
    ):
        Client(url, verbose=False).predict("pear", api_name="/erase")


def test_uploads_lie_where_they_expire_even_after_a_restart(server, photo):
    [path] = httpx.post(f"{server[1]}gradio_api/upload", files={"files": photo.read_bytes()}).json()
    address = f"{server[1]}gradio_api/file={path}"
    assert httpx.get(address).is_success
    os.utime(Path(path).parent, (0, 0))
    upkeep.expire_visitors()
    assert not httpx.get(address).is_success
