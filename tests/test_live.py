"""Live mode, in a real browser whose camera plays a moving clip."""

import base64
import io
import json
import queue
import threading
from itertools import islice

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.live import frames_of_the_cat
from space_demo.hosting import live
from space_demo.hosting import service as service_module
from space_demo.hosting.service import Service
from space_demo.hosting.session import Sessions
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.storage import cache_root
from tests.browser import button, chromium, download, enter, erase, in_sight, settle, shot, visit
from tests.helpers import serving
from tests.test_quota import arrive, scheduler  # noqa: F401

FRAME = "**/page/live/frame"
# Half a second of one colour, recorded by the browser itself, since it is the only encoder at hand.
STILL_VIDEO = """async () => {
    const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
    const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm;codecs=vp8" });
    const painter = setInterval(() => Object.assign(pen, { fillStyle: "teal" }).fillRect(0, 0, 300, 150), 30);
    const parts = [];
    recorder.ondataavailable = ({ data }) => data.size && parts.push(data);
    recorder.start(100);
    while (parts.length < 5) await new Promise((resume) => setTimeout(resume, 50));
    await new Promise((onstop) => Object.assign(recorder, { onstop }).stop());
    clearInterval(painter);
    return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""


@pytest.fixture(scope="module")
def server(hosting):
    with serving(hosting) as running:
        yield running


@pytest.fixture(scope="module")
def tab(server, tmp_path_factory):
    clip = tmp_path_factory.mktemp("camera") / "clip.mjpeg"
    clip.write_bytes(b"".join(islice(frames_of_the_cat(), 20)))
    with chromium(f"--use-file-for-fake-video-capture={clip}") as browser:
        yield visit(browser, server[1])


@pytest.fixture
def page(tab):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.context.grant_permissions(["camera"])
    settle(tab)
    yield tab
    if button(tab, "Stop live").is_visible():
        button(tab, "Stop live").click()
    assert not errors


def camera_is_on(page):
    return page.evaluate("!!document.querySelector('#live video').srcObject?.active")


def test_the_caption_changes_after_enter_and_can_be_shared(page, tmp_path):
    original, erased = (page.locator(f"#live .{side}") for side in ("original", "erased"))
    button(page, "Live").click()
    expect(page.locator("#live-status")).to_contain_text("Frame")
    expect(page.locator("#live-status")).not_to_contain_text("Frame 1,")
    expect(erased).to_contain_text("Nothing is erased yet")

    enter(page, "Concept to erase", "mango")
    expect(erased.locator("h3")).to_have_text("Without mango")
    expect(page.locator("#live mark").first).to_be_visible()
    for part in (original, erased, page.locator("#live video"), page.locator("#live-shot")):
        in_sight(part)
    shot(page, "live")

    enter(page, "Question about each frame", "What <b>colour</b> is it?")
    expect(page.locator("#live-number")).to_have_text("What <b>colour</b> is it?")
    with Image.open(download(button(page, "Save a picture"), tmp_path)) as shared:
        assert shared.size == (1280, 720)
        red, _, blue, _ = shared.crop((20, 200, 700, 500)).resize((1, 1)).convert("RGBA").getpixel((0, 0))
        assert red > blue + 10  # the cat is brown

    button(page, "Full screen").click()
    expect(page.locator("#anchors")).to_be_hidden()
    in_sight(page.get_by_label("Concept to erase"))
    shot(page, "live-full-screen")


def test_a_hidden_tab_stops_the_camera_and_a_frozen_frame_becomes_the_photo(page):
    def set_hidden(hidden):
        page.evaluate("value => Object.defineProperty(document, 'hidden', { value, configurable: true })", hidden)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    with page.expect_request(FRAME):
        button(page, "Live").click()
    assert camera_is_on(page)
    set_hidden(True)
    assert not camera_is_on(page)
    with page.expect_request(FRAME):
        set_hidden(False)

    button(page, "Freeze and chat").click()
    expect(page.get_by_role("img", name="Your photo")).to_be_visible()
    expect(page.get_by_label("Message", exact=True)).to_be_visible()
    assert not camera_is_on(page)


def test_with_no_camera_a_video_plays_and_an_unchanged_scene_is_sent_once(page):
    def play(content):
        with page.expect_file_chooser() as chooser:
            button(page, "Play a video").click()
        chooser.value.set_files({"name": "clip.webm", "mimeType": "video/webm", "buffer": content})

    page.context.clear_permissions()
    page.context.grant_permissions([])
    button(page, "Live").click()
    expect(page.locator("#live-trouble")).to_contain_text("No camera could be opened")
    play(b"no video")
    expect(page.locator("#live-trouble")).to_contain_text("cannot play that file")

    play(bytes(page.evaluate(STILL_VIDEO)))
    expect(page.locator("#live-status")).to_contain_text("Frame 1,")
    page.wait_for_timeout(1500)
    expect(page.locator("#live-status")).to_contain_text("Frame 1,")
    erase(page, "kiwi")
    expect(page.locator("#live .erased h3")).to_contain_text("kiwi")


def test_a_frame_leaves_nothing_behind_and_a_bad_one_gets_a_message(server):
    def post(route, **body):
        return httpx.post(f"{server[1]}page/{route}", json=body, timeout=90)

    def send(jpeg, question=""):
        reply = post("live/frame", token=token, jpeg=base64.b64encode(jpeg).decode(), question=question)
        return [json.loads(line) for line in reply.iter_lines()][-1]

    def kept():
        return set(cache_root().rglob("*")), list(server[0].space.chats._features)

    token = post("act", token="", action="dismiss", arguments={}).json()["token"]
    finish(server[0].calibrated())
    frame = next(frames_of_the_cat())
    before = kept()
    assert send(frame)["captions"]["original"]
    assert kept() == before
    Image.new("RGB", (2000, 20)).save(wide := io.BytesIO(), "JPEG")
    assert "sides must be" in send(wide.getvalue())["problem"]
    assert "not a picture" in send(frame[:500])["problem"]
    assert "over the limit" in send(frame, "?" * 5000)["problem"]


@pytest.mark.filterwarnings("ignore:Error while:UserWarning")
def test_on_zero_gpu_frames_spend_no_run(hosting, scheduler, monkeypatch):  # noqa: F811
    monkeypatch.setattr(service_module, "FAST_ON_A_CPU", 0)  # so that a chat would spend one
    service, news = Service(hosting), queue.Queue()
    session = arrive(service)
    frame = live.Frame(live.decode_frame(next(frames_of_the_cat())))
    live.Streams(service).start(session, frame, news.put)
    *_, captions = iter(lambda: news.get(timeout=60), None)
    assert captions.before
    assert service.answers_cost_runs
    assert scheduler.asked == []


def test_only_a_visitor_s_newest_frame_is_finished_and_no_chat_waits_for_frames(server, photo, monkeypatch):
    service, begun, released = server[0], threading.Event(), threading.Event()

    def held_job(_space, frame):
        begun.set()
        assert released.wait(60)
        yield live.Captions(frame.question, "")

    monkeypatch.setattr(live, "frame_job", held_job)
    streams, sessions, news = live.Streams(service), Sessions(service), queue.Queue()
    presenter, student = sessions.of(""), sessions.of("")
    for session, name in ((presenter, "first"), (presenter, "second"), (presenter, "newest"), (student, "student's")):
        streams.start(session, live.Frame(None, name), news.put)
        assert begun.wait(60)
    assert list(service.chat(student.caller, None, Picture.at(photo), [], "Hello?"))
    released.set()
    told = [one for _ in range(4) for one in iter(lambda: news.get(timeout=60), None)]
    assert {one.before for one in told if isinstance(one, live.Captions)} == {"newest", "student's"}
