"""What the page says follows from what the visitor did. These drive a session as the page does, with no browser."""

import threading
from dataclasses import replace
from functools import partial

import pytest

from space_demo import Settings
from space_demo.hosting import experiments, gpu, upkeep, visitors
from space_demo.hosting import service as serving
from space_demo.hosting.jobs import Jobs
from space_demo.hosting.service import Service
from space_demo.hosting.session import Session
from space_demo.hosting.state import STRENGTHS, Dials
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress
from space_demo.saved.export import save_zip
from space_demo.storage import cache_root
from space_demo.ui import drawing, views
from space_demo.ui.actions import perform
from space_demo.ui.lessons import SCREENS
from space_demo.ui.panels import PANELS
from space_demo.ui.plan import plan
from space_demo.vlm.edit import Edit
from tests.helpers import act, make_pool, zip_folder


@pytest.fixture(scope="module")
def service(hosting):
    return Service(hosting)


@pytest.fixture
def session(service, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "ANSWER_TOKENS", 4)
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))  # so that the test's files count as uploads
    return newcomer(service)


@pytest.fixture
def do(session):
    return partial(act, session)


def newcomer(service):
    session = Session(service, service.visitors.new())
    session.update(choices=replace(session.state.choices, settings=Settings(method="instant")))
    return session


def messages(session):
    return [turn.message for turn in plan(session).conversation]


def screen_of(control):
    return next(screen.number for screen in SCREENS if screen.content["control"] == control)


def test_drawing_starts_no_work(session, do, monkeypatch):
    do("erase", value="mango")
    places = [*({"name": panel, "value": 0} for panel in PANELS), *({"name": "", "value": s.number} for s in SCREENS)]
    for place in places:
        do("go", **place)
        shown = plan(session)
        with monkeypatch.context() as idle:
            idle.delattr(Jobs, "need")
            idle.delattr(Jobs, "start")
            drawn = views.drawn(shown)
        assert drawn["learn" if place["value"] else "panel"]


def test_a_question_is_not_put_to_the_next_concept_or_to_a_photo_that_it_does_not_suit(session, do):
    do("erase", value="kiwi")
    do("ask_afresh", value="Any kiwi here?")
    do("erase", value="motorcycle")
    assert "Any kiwi here?" not in messages(session)

    do("clear")
    do("erase", value="mango")
    assert session.photo.label == "mango"
    assert "fruit" in messages(session)[0]
    do("photo", value=example_photos()[0].digest)
    assert messages(session) == [GENERAL_QUESTION]
    assert "fruit" in plan(session).further_question
    do("question", value="What is on the plate?")
    assert messages(session) == ["What is on the plate?"]


def test_the_chat_outlasts_the_strength_and_each_method(session, do):
    do("erase", value="mango")
    do("ask", value="And its colour?")
    chat = messages(session)
    assert len(chat) == 2
    do("strength", value=STRENGTHS.index(3))
    assert messages(session) == chat
    for method in ("paper", "space", "instant"):
        do("method", value=method)
        assert session.selected.erasure.record.settings.method == method
        assert messages(session) == chat
        assert all(turn.job.done for turn in plan(session).conversation)


@pytest.mark.parametrize("method", ["paper", "space"])
def test_the_anchors_shown_are_those_trained_on(session, do, method):
    do("method", value=method)
    do("setting", name="steps", value="2")
    do("erase", value="mango")
    shown = [anchor.picture.digest for anchor in plan(session).anchors]
    do("tick", value=shown[0])
    assert [source.digest for source in session.selected.erasure.record.pictures if source.anchor_of] == shown[1:]
    assert ("No gate" in views.regions(session)["glow"]) == (method == "paper")


def test_the_verdict_is_about_the_photo_on_screen(session, do, monkeypatch):
    judged, check = [], gpu.check_job
    monkeypatch.setattr(gpu, "check_job", lambda *args: judged.append(args[-1]) or check(*args))
    do("erase", value="mango")
    for photo in example_photos()[:2]:
        do("photo", value=photo.digest)
        assert judged[-1] == photo
        assert plan(session).checks


def test_what_is_set_in_the_preview_outlasts_more_typing(session, do):
    do("preview", value="dog")
    do("tick_kind", value="beagle")
    do("instead", value="toaster")
    for text in ("dog,", "dog, c", "dog, cat", "dog, cat except", "dog, cat except t", "dog, cat except tabby"):
        do("preview", value=text)
        assert plan(session).instead == "toaster"
    assert set(session.state.draft.keep) == {"beagle", "tabby"}
    do("erase", value="dog, cat")
    concepts = session.selected.erasure.record.concepts
    assert (concepts.keep, concepts.instead) == (("beagle",), {"dog": "toaster", "cat": "toaster"})

    do("clear")
    do("preview", value="dog")
    do("instead", value="toaster")
    do("preview", value="kiwi")
    assert not session.state.draft.instead


def test_no_setting_is_in_force_where_it_cannot_be_seen(session, do):
    do("erase", value="mango")
    do("strength", value=STRENGTHS.index(3))
    on_stage = session.controls
    do("lesson", value=screen_of("collapse"))
    do("strength", value=STRENGTHS.index(30))
    do("photo", value=example_photos()[-1].digest)
    do("lesson", value=screen_of("leaks"))
    assert (session.controls.strength, session.photo) == (1, on_stage.photo)
    do("lesson", value=0)
    assert session.controls == on_stage

    do("dial", name="cut", value="-2")
    do("erase", value="kiwi")
    assert session.controls.dials == Dials()


def test_an_opened_file_keeps_its_own_weights(session, do, erasure, tmp_path):
    halved = replace(erasure, edit=Edit({path: lora.scaled(0.5) for path, lora in erasure.edit.layers.items()}))
    for number, opened in enumerate((erasure, halved)):
        do("upload_erasure", value=str(save_zip(opened, tmp_path / f"{number}.zip")))
        for _ in ("off", "on"):
            do("switch", value="mango")
        for path, lora in session.selected.erasure.edit.layers.items():
            assert lora.update.allclose(opened.edit.layers[path].update, atol=1e-5)
    assert len(session.visitor.rows()) == 2


def test_damaged_results_are_made_again(session, do, service):
    do("erase", value="quince")
    shared = [path for path in cache_root().glob(f"{upkeep.RESULTS}/*/run.json") if "quince" in path.read_text()]
    assert shared
    for path in shared:
        path.write_text("")
    other = newcomer(service)
    act(other, "erase", value="quince")
    assert other.selected.erasure.record.concepts.erase == ("quince",)

    (other.selected.folder / "run.json").write_text("")
    visitors._load.cache_clear()  # as after a restart
    act(other, "arrive")
    assert not other.selected
    act(other, "method", value="instant")
    act(other, "erase", value="quince")
    assert other.selected.erasure.record.concepts.erase == ("quince",)


def test_a_deleted_pool_blocks_nothing_and_comes_back_whole(session, do, service, tmp_path):
    archive = zip_folder(make_pool(tmp_path / "own", ["kiwi", "fig", "date"], 3, seed=4), tmp_path / "Mine.zip")
    do("upload_pool", value=str(archive))
    do("erase", value="fig")
    [key], run, anchor = session.visitor.uploads(), session.state.run, plan(session).anchors[0].picture
    do("delete_upload", value=key)
    grey = drawing.photo_uri(anchor)
    do("erase", value="kiwi")
    assert session.selected.choices.pool == service.default_pool
    assert "takes its place" in session.notice

    do("select", value=run)
    do("clear")
    do("erase", value="plum")
    assert session.selected.erasure.record.concepts.erase == ("plum",)

    do("select", value=run)
    do("upload_pool", value=str(archive))
    assert plan(session).anchors[0].picture.path.is_file()
    assert drawing.photo_uri(anchor) != grey


def test_a_stop_loses_nobodys_download_and_trying_again_erases(hosting, monkeypatch):
    downloads, arrived, open_pool = [], threading.Event(), serving.open_pool

    def download(source):
        downloads.append(source)
        while not arrived.wait(0.02):
            yield Progress("Downloading")
        return (yield from open_pool(source))

    monkeypatch.setattr(serving, "open_pool", download)
    monkeypatch.setattr(gpu, "ANSWER_TOKENS", 4)
    session = newcomer(Service(hosting))
    perform(session, "erase", {"value": "kiwi"})
    while plan(session).finding.progress.stage != "Downloading":
        arrived.wait(0.02)
    for name in ("erase", "index"):
        perform(session, "stop", {"value": name})
    assert plan(session).finding.ended.wait(60)
    arrived.set()
    act(session, "retry")
    assert session.selected
    assert len(downloads) == 1


def test_half_an_emoji_and_a_page_that_cannot_be_drawn_do_not_last(session, do, monkeypatch):
    do("ask", value="What is \ud83d this 😀?")
    assert "What is \ufffd this 😀?".encode() in views.regions(session)["answers"].encode()

    do("erase", value="mango")
    monkeypatch.setattr(views.panels.PanelsView, "report_card", lambda _: [][0])
    do("panel", value="report")
    assert views.UNDRAWABLE in views.regions(session)["notice"]
    assert len(session.visitor.rows()) == 1


def test_a_class_shares_a_lessons_measurements_but_not_those_of_anyones_own_photo(session, service, photo, monkeypatch):
    measured, measure = [], experiments.strengths_job
    monkeypatch.setattr(experiments, "strengths_job", lambda *args: measured.append(args) or measure(*args))
    for _ in range(3):
        student = newcomer(service)
        act(student, "erase", value="lime")
        act(student, "lesson", value=screen_of("strength"))
        act(student, "photo", value=student.visitor.add_photo(photo).digest)
    assert len(measured) == 1 + 3
