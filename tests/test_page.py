"""The page, in a real browser. Set SCREENSHOTS to a folder to keep a picture of each screen."""

import os
import queue
import random
import re
import shutil
import threading
from dataclasses import fields

import pytest
from gradio.context import LocalContext
from PIL import Image
from playwright.sync_api import expect

from benchmarks.serving import served
from benchmarks.stand_ins import free_port, make_pool
from space_demo import Settings, Space, load_erasure
from space_demo.hosting import gpu, session
from space_demo.hosting.state import STAGE_METHODS, STRENGTHS, State
from space_demo.hosting.visitors import read_json
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress
from space_demo.ui import app
from space_demo.ui.drawing import differences
from tests.browser import (
    button,
    chromium,
    download,
    enter,
    erase,
    in_sight,
    open_panel,
    settle,
    shot,
    slide,
    upload,
    visit,
)
from tests.helpers import make_zip, serving, zip_folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def server(hosting):
    with pytest.MonkeyPatch.context() as patch, serving(hosting) as running:
        patch.setattr(gpu, "ANSWER_TOKENS", 6)  # a model with random weights never ends an answer
        yield running


@pytest.fixture(scope="module")
def tab(browser, server):
    """One tab for all tests, since loading Gradio takes longer than most of them."""
    page = visit(browser, server[1])
    settle(page)
    yield page
    page.context.close()


@pytest.fixture
def page(tab, server):
    """The tab, as a new visitor's. It must raise no error, and ask no other server for anything."""
    errors, requests = [], []
    listeners = {"pageerror": lambda error: errors.append(error), "request": lambda sent: requests.append(sent.url)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.evaluate("localStorage.clear()")
    tab.reload()
    settle(tab)
    tab.get_by_role("radio", name=STAGE_METHODS["space"]).click()
    tab.get_by_label("Concept to erase").focus()
    settle(tab)
    few_steps = {"action": "setting", "arguments": {"name": "steps", "value": "3"}}
    tab.request.post(f"{server[1]}page/act", data=few_steps | {"token": visitor_of(tab, server).token})
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors
    assert not [url for url in requests if not url.startswith((server[1], "data:", "blob:"))]


@pytest.fixture
def hold(monkeypatch):
    """`hold(owner, name)` makes that job report progress, and go no further until the event is set."""
    released = threading.Event()

    def holding(owner, name, when=lambda *_: True):
        job = getattr(owner, name)

        def held(*args):
            while when(*args) and not released.wait(0.05):
                yield Progress("Held", 1, 3)
            return (yield from job(*args))

        monkeypatch.setattr(owner, name, held)
        return released

    yield holding
    released.set()


def trains(_space, _selection, settings, _check):
    return settings.method != "instant"


def side(page, name):
    return page.locator(f"#answers .turn:first-child .{name}")


def rows(page):
    return page.locator(".erasures li")


def visitor_of(page, server):
    return server[0].visitors[page.evaluate("localStorage.getItem('space-token')")]


def test_the_words_that_differ():
    pieces = differences("A tabby cat, on a sofa.", "a toaster on a sofa")
    assert "".join(piece for piece, _ in pieces) == "A tabby cat, on a sofa."
    assert [piece for piece, differs in pieces if differs] == ["tabby", "cat"]


def test_the_whole_show_on_the_first_screen(page, space, pool, hold, tmp_path):
    anchor_count = len(space.anchors("mango", pool).anchors["mango"])
    page.keyboard.type("Mangoes")
    anchors = page.locator("#anchors").get_by_role("checkbox")
    expect(anchors).to_have_count(anchor_count)
    expect(page.locator("#anchors")).to_contain_text("Left out: 5")
    in_sight(page.locator("#glow svg"))
    anchors.first.uncheck()
    settle(page)
    shot(page, "typing")

    training = hold(gpu, "erase_job", trains)
    page.get_by_label("Concept to erase").press("Enter")
    expect(side(page, "erased")).to_contain_text("quick result")
    in_sight(side(page, "erased").locator(".said"))
    in_sight(page.locator("#training progress"))
    in_sight(page.locator(".verdict").get_by_text("Quick result: "))
    expect(page.locator("#photo img")).to_have_attribute("alt", "mango")
    enter(page, "Message", "And its colour?")
    expect(page.locator("#answers .turn")).to_have_count(2)
    training.set()
    expect(side(page, "erased")).to_contain_text("trained")
    settle(page)
    expect(page.locator("#answers .turn")).to_have_count(2)

    steps = [page.get_by_role("heading", name=name) for name in ("Concepts", "Anchors", "Training", "Chat")]
    steps.append(page.get_by_role("button", name="Eigenspectra"))
    shown = [page.locator(part) for part in ("#photo img", "#glow svg", "#concept-box", ".losses", ".verdict")]
    for part in (*steps, *shown, side(page, "original"), side(page, "erased"), page.get_by_label("Message")):
        in_sight(part)
    places = [(box["y"] // 100, box["x"]) for box in (step.bounding_box() for step in steps)]
    assert places == sorted(places)
    assert page.locator("#space").evaluate("page => page.scrollHeight <= page.clientHeight")
    shot(page, "stage")

    page.set_viewport_size({"width": 390, "height": 844})
    for part in (shown[0], shown[2], side(page, "original"), side(page, "erased"), page.get_by_label("Message")):
        in_sight(part)
    shot(page, "phone")

    open_panel(page, "Your erasures")
    expect(rows(page)).to_have_count(1)
    archive = download(button(page, "Download"), tmp_path)
    record = load_erasure(archive).record
    assert archive.name.startswith("no-mango-space-")
    assert (record.concepts.erase, record.settings.method, len(record.unticked)) == (("mango",), "space", 1)
    button(page, "Start over").click()
    expect(page.get_by_label("Concept to erase")).to_be_focused()
    erase(page, "pear")
    expect(page.locator("#anchors").get_by_role("checkbox", checked=True)).to_have_count(anchor_count)
    upload(page, "Open a downloaded erasure", archive)
    expect(side(page, "erased")).to_contain_text("Without mango")


def test_chat_strength_and_chips(page, hold):
    erase(page, "kiwi")
    answering = hold(gpu, "chat_job")
    enter(page, "Message", "<b>What</b> is this?")
    page.get_by_label("Message").fill("typed meanwhile")
    answering.set()
    settle(page)
    expect(page.get_by_label("Message")).to_have_value("typed meanwhile")
    expect(page.locator(".asked").first).to_have_text("<b>What</b> is this?")
    expect(page.locator("#answers .turn")).to_have_count(2)

    slide(page, "Strength", STRENGTHS.index(30))  # enough to change even a random model's answer
    expect(side(page, "erased").locator("mark").first).to_be_visible()
    slide(page, "Strength", 0)
    expect(page.locator("#answers .turn")).to_have_count(2)
    expect(side(page, "erased").locator(".said")).to_have_text(side(page, "original").locator(".said").text_content())
    expect(page.locator(".turn mark")).to_have_count(0)

    erase(page, "plum")
    expect(side(page, "erased")).to_contain_text("Without kiwi, plum")
    page.get_by_role("switch", name="plum").click()
    expect(side(page, "erased").locator("h3 span")).to_have_text("Without kiwi")
    page.get_by_label("See it as…").fill("toaster")
    page.keyboard.press("Enter")
    expect(page.get_by_role("switch", name="kiwi → toaster")).to_be_visible()
    settle(page)
    open_panel(page, "Your erasures")
    expect(rows(page)).to_have_text([re.compile("kiwi as toaster"), re.compile("kiwi, plum"), re.compile("kiwi")])

    for _ in range(2):
        page.mouse.click(*_middle(rows(page).first, button(page, "Delete").first))
        settle(page)
    expect(button(page, "Undo")).to_have_count(1)
    button(page, "Undo").click()
    expect(button(page, "Delete")).to_have_count(3)


def _middle(row, control):
    """Where a row's control is, or would be."""
    across, down = control.bounding_box(), row.bounding_box()
    return across["x"] + across["width"] / 2, down["y"] + down["height"] / 2


def test_kinds_warnings_and_domains(page):
    page.keyboard.type("red")
    in_sight(page.get_by_text("“red” is a colour"))
    page.get_by_label("Concept to erase").fill("perro")
    button(page, "Use “dog”").click()
    expect(page.get_by_label("Concept to erase")).to_have_value("dog")
    settle(page)
    page.get_by_role("button", name="of its kinds").click()
    page.get_by_label("beagle", exact=True).uncheck()
    page.keyboard.press("Escape")
    in_sight(button(page, "keeps beagle"))

    open_panel(page, "Pool and settings")
    page.get_by_label("Method", exact=True).select_option("instant")
    button(page, "Dog breeds").click()
    in_sight(page.get_by_role("button", name=re.compile(r"keeps .* and \d+ more")))
    page.get_by_label("Concept to erase").press("Enter")
    in_sight(page.locator("#prompts").get_by_text("breed"))
    erase(page, "laptop")
    expect(page.locator("#chat")).not_to_contain_text("breed")
    expect(page.locator(".chip.keeps")).to_have_count(0)


def test_any_photo(page, photo, tmp_path):
    shown = page.locator("#photo img")
    (tmp_path / "notes.png").write_text("not a picture")
    upload(page, "Upload", tmp_path / "notes.png")
    in_sight(page.get_by_role("alert").filter(has_text="“notes.png” is not a picture"))

    Image.open(photo).save(tmp_path / "phone.heic")
    page.context.grant_permissions(["camera", "clipboard-read", "clipboard-write"])

    def choose():
        heic = (tmp_path / "phone.heic").read_bytes()
        upload(page, "Upload", {"name": "IMG_0001.HEIC", "mimeType": "application/octet-stream", "buffer": heic})

    def paste():
        copy = "b => navigator.clipboard.write([new ClipboardItem({'image/png': new Blob([Uint8Array.from(b)], %s)})])"
        page.evaluate(copy % "{type: 'image/png'}", list(photo.read_bytes()))
        page.keyboard.press("ControlOrMeta+v")

    def take():
        button(page, "Camera").click()
        page.wait_for_function("document.querySelector('#camera video').readyState > 2")
        button(page, "Take the photo").click()

    for give in (choose, paste, take):
        before = shown.get_attribute("data-photo")
        give()
        expect(shown).not_to_have_attribute("data-photo", before)
        settle(page)
        in_sight(side(page, "original").locator(".said"))
    expect(page.get_by_text("is not a picture")).to_have_count(0)
    own = shown.get_attribute("data-photo")
    erase(page, "kiwi")
    expect(shown).to_have_attribute("data-photo", own)


def test_the_place_in_line_stop_and_a_closed_tab(page, browser, server, hold, monkeypatch):
    training = hold(gpu, "erase_job", trains)
    other = visit(browser, server[1])
    other.get_by_role("radio", name=STAGE_METHODS["space"]).click()
    enter(other, "Concept to erase", "durian")
    expect(other.locator("#training")).to_contain_text("Held")

    enter(page, "Concept to erase", "fig")
    expect(side(page, "erased")).to_contain_text("quick result")
    open_panel(page, "Pool and settings")
    in_sight(page.locator("#jobs").get_by_text("number 1 in line"))
    monkeypatch.setattr(session, "ABSENCE_SECONDS", 8)
    other.context.close()
    expect(page.locator("#jobs")).to_contain_text("Held")

    button(page, "Stop").click()
    expect(page.locator("#training")).to_contain_text("Stopped. The quick result still answers.")
    button(page, "Back to the stage").click()
    in_sight(page.locator(".verdict").get_by_text("Quick result: "))
    expect(page.get_by_role("progressbar")).to_have_count(0)
    training.set()
    button(page, "Train it").click()
    expect(side(page, "erased")).to_contain_text("trained")


def test_own_zips_and_a_pool_that_is_gone(page, server, hold, tmp_path):
    open_panel(page, "Pool and settings")
    upload(page, "Upload a zip of your own", make_zip(tmp_path / "Bad.zip", {"notes.txt": "no pictures"}))
    in_sight(page.get_by_role("alert").filter(has_text="holds no pictures"))
    own = make_pool(tmp_path / "own", ["kiwi", "fig", "date"], 3, seed=4)
    upload(page, "Upload a zip of your own", zip_folder(own, tmp_path / "Mine.zip"))
    expect(page.get_by_role("radio", name="Mine")).to_be_checked()

    indexing = hold(Space, "indexing")
    page.get_by_label("Concept to erase").fill("fig")
    button(page, "Stop").click()
    expect(page.locator("#anchors")).to_contain_text("Stopped.")
    indexing.set()
    erase(page, "fig")
    expect(page.locator("#anchors")).to_contain_text("date")

    page.get_by_role("button", name="Delete Mine").click()
    open_panel(page, "What if")
    button(page, "Run it and compare").click()
    in_sight(page.get_by_role("alert").filter(has_text=re.compile("Mine .* is not on offer")))
    erase(page, "date")
    in_sight(page.get_by_role("alert").filter(has_text=re.compile("Mine .* takes its place")))
    expect(side(page, "erased")).to_contain_text("Without fig, date")


def test_results_stay_with_their_erasure(page, hold, tmp_path):
    erase(page, "pear")
    button(page, "Start over").click()
    erase(page, "mango")
    open_panel(page, "Bring it back")
    button(page, "Try to bring it back").click()
    expect(page.get_by_role("cell", name="reverse logic").first).to_be_visible()
    button(page, "lion").last.click()
    expect(button(page, "Try to bring it back")).to_be_visible()

    scoring = hold(gpu, "evaluate_job")
    open_panel(page, "Report card")
    page.get_by_label("Test photos").select_option(index=1)
    enter(page, "Labels that show the concept", "mango, papaya")
    button(page, "Score this erasure").click()
    open_panel(page, "Your erasures")
    page.get_by_role("radio", name="pear").click()
    scoring.set()
    settle(page)
    assert load_erasure(download(button(page, "Download").last, tmp_path)).record.concepts.erase == ("pear",)
    open_panel(page, "Report card")
    expect(button(page, "Score this erasure")).to_be_visible()

    open_panel(page, "Your erasures")
    page.get_by_role("radio", name="mango").click()
    open_panel(page, "What if")
    in_sight(page.get_by_text("Removes the null space"))
    page.get_by_role("radio", name="method: instant").click()
    button(page, "Run it and compare").click()
    expect(page.locator("#comparison")).to_contain_text("B: mango")
    page.reload()
    expect(page.locator("#comparison")).to_contain_text("Spectral entropy")
    for row in page.locator("#comparison tr:has(td)").all():
        fact, first, second = row.locator("td").all_text_contents()
        assert fact.startswith("≠") == (first != second)
    page.locator("#comparison").scroll_into_view_if_needed()
    shot(page, "what-if")
    open_panel(page, "Report card")
    in_sight(page.locator(".report-card h3"))
    shot(page, "report")
    assert ",mango,papaya/" in download(button(page, "CSV"), tmp_path).read_text()
    report = download(button(page, "Report to hand in"), tmp_path)
    assert "mango" in report.name
    assert "B: mango" in report.read_text("utf-8")


def test_show_me_and_the_eigenspectra(page):
    button(page, "Learn").click()
    button(page, "3. Gate").click()
    in_sight(button(page, "Erase “cat”"))
    button(page, "Show me").click()
    expect(side(page, "erased")).to_contain_text("Without cat")
    settle(page)
    open_panel(page, "Eigenspectra")
    button(page, "Erase it with the paper’s method too").click()
    size = page.locator("#panel dd").first
    before = int(size.inner_text().split()[0])
    slide(page, "ε", 0)
    assert int(size.inner_text().split()[0]) > before
    in_sight(page.get_by_text("The retained inputs’ covariance"))
    button(page, "Explain this").first.click()
    in_sight(page.locator("[data-toy=nullSpace]"))


# Runs after every change to the page, and keeps each moment at which its parts were about different things.
WATCH = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((part) => part.textContent.trim().replace(/^without /i, ""));
    window.disagreements = [];
    new MutationObserver(() => {
        const chips = all(".chip [aria-checked=true]").map((chip) => chip.value).join(", ");
        const names = new Set([chips, ...texts("#answers .erased h3 span, #panel h2 span")]);
        const runs = new Set(all("[data-run]").map((part) => part.dataset.run));
        const photos = new Set(all("[data-photo]").map((part) => part.dataset.photo));
        if (Math.max(names.size, runs.size, photos.size) > 1) disagreements.push([...names, ...runs, ...photos]);
    }).observe(document.body, {subtree: true, childList: true, attributes: true, characterData: true});
}"""
CONTROLS = [
    ".chip button",
    "#thumbnails button",
    "#prompts button",
    "#tabs [value=erasures]",
    "#tabs [value=attack], #tabs [value=chances]",
    "#panel :is([data-act=select], [data-act=delete], [data-act=undelete], [data-act=attack])",
    "#panel :is([data-act=select], [data-act=attack])",
    "[data-act=stop], [data-act=resume], [data-act=clear]",
]


def test_a_random_walk_never_shows_a_result_under_the_wrong_erasure_or_photo(page, server, space):
    dice, checked = random.Random(11), set()
    page.evaluate(WATCH)
    for step in range(1, 61):
        move = dice.randrange(len(CONTROLS) + 3)
        if move < len(CONTROLS):  # whichever is there at that instant, without waiting for anything
            click = "(controls, share) => controls[Math.floor(share * controls.length)]?.click()"
            page.locator(CONTROLS[move]).evaluate_all(click, dice.random())
        else:
            enter(page, "Concept to erase", dice.choice(["mango", "kiwi", "lime"]))
        if step % 5:
            continue
        settle(page)
        if not (run := page.locator("#answers .turn").first.get_attribute("data-run")):
            continue
        slide(page, "Strength", STRENGTHS.index(3))
        erasure = visitor_of(page, server)[run].erasure
        chips = page.locator(".chip [aria-checked=true]").all_inner_texts()
        assert list(erasure.record.concepts.erase) == [chip.strip() for chip in chips]
        digest = page.locator("#photo img").get_attribute("data-photo")
        known = [*example_photos(), *server[0].indexed(server[0].default_pool).pictures]
        photo = next(picture.path for picture in known if picture.digest == digest)
        *_, expected = space.chat(erasure, photo, page.locator(".asked").first.text_content(), max_tokens=6, strength=3)
        shown = ["".join(side(page, name).locator(".said").all_text_contents()) for name in ("original", "erased")]
        assert list(map(_letters, shown)) == list(map(_letters, expected))
        checked.add(expected)
    assert page.evaluate("disagreements") == []
    assert len(checked) > 3


def _letters(text):
    """A random model also says control characters, which HTML drops or changes."""
    return re.sub(r"\W", "", text)


def test_a_visitor_whose_folder_has_expired_is_told(page, server):
    shutil.rmtree(visitor_of(page, server).folder)
    in_sight(page.get_by_role("alert").filter(has_text="You were away"))
    page.reload()
    settle(page)
    in_sight(page.get_by_role("alert").filter(has_text="You were away"))


def test_on_zerogpu_the_page_says_whose_quota_to_spend(page, server, monkeypatch):
    contexts, charged_context = queue.Queue(), app.charged_context
    monkeypatch.setattr(app, "charged_context", lambda: contexts.put(charged_context()))
    monkeypatch.setattr(server[0], "metered", True)
    for headers in ({"X-IP-Token": "theirs"}, {}):
        page.set_extra_http_headers(headers)
        with page.expect_response("**/queue/data*"):
            page.reload()
        context = contexts.get(timeout=60)
        assert context[LocalContext.request].headers["x-ip-token"] == "theirs" if headers else context is None


def test_every_control_agrees_with_the_server_both_ways_after_a_redraw(page, server):
    def state():
        settle(page)
        return read_json(visitor_of(page, server).folder / "state.json", State)

    def tick_each_way(box, ticked_on_server):
        for _ in range(3):
            before = box.is_checked()
            box.click()
            assert ticked_on_server(state()) == box.is_checked() != before

    open_panel(page, "Pool and settings")
    for setting in fields(Settings)[1:]:
        control = page.locator(f"#panel [name={setting.name}]")
        if isinstance(setting.default, bool):
            tick_each_way(control, lambda state, name=setting.name: getattr(state.choices.settings, name))
            continue
        low, high = setting.metadata["range"]
        for typed in (high, low, "many"):  # the last is refused
            control.fill(str(typed))
            control.press("Enter")
            in_force = getattr(state().choices.settings, setting.name)
            assert float(control.input_value()) == in_force == (low if typed == "many" else typed)
    page.get_by_label("Method", exact=True).select_option("paper")
    assert state().choices.settings.method == "paper"
    expect(page.get_by_role("radio", name=STAGE_METHODS["paper"])).to_be_checked()
    button(page, "Back to the defaults").click()
    assert state().choices.settings == Settings()
    shown = "controls => Object.fromEntries(controls.map(c => [c.name, c.type == 'checkbox' ? c.checked : c.value]))"
    defaults = {name: value if isinstance(value, bool) else str(value) for name, value in vars(Settings()).items()}
    assert page.locator("[data-act=setting]").evaluate_all(shown) == defaults

    page.get_by_role("radio", name=STAGE_METHODS["instant"]).click()
    expect(page.get_by_label("Method", exact=True)).to_have_value("instant")
    erase(page, "dog, mango")
    anchor = page.locator("#anchors").get_by_role("checkbox").first
    tick_each_way(anchor, lambda state: anchor.input_value() not in state.choices.unticked)
    tick_each_way(page.get_by_role("switch", name="mango"), lambda state: "mango" in state.choices.active)
    page.get_by_role("switch", name="mango").click()
    for concept in ("mango", "dog"):
        page.get_by_label("Show the anchors of").select_option(concept)
        assert state().concept == page.get_by_label("Show the anchors of").input_value() == concept
    page.get_by_role("button", name="of its kinds").click()
    tick_each_way(page.get_by_label("beagle", exact=True), lambda state: "beagle" not in state.choices.keep)
    page.keyboard.press("Escape")
    for label, held in (("Concepts to keep", "keep"), ("Question", "question"), ("See it as…", "instead")):
        for text in ("toaster", ""):
            box = page.get_by_role("textbox", name=label)
            box.fill(text)
            box.press("Enter")
            assert ("toaster" in str(getattr(state().choices, held)), box.input_value()) == (bool(text), text)

    slide(page, "Strength", STRENGTHS.index(3))
    assert state().controls.strength == 3
    erase(page, "kiwi")
    assert state().controls.strength == STRENGTHS[int(page.get_by_role("slider", name="Strength").input_value())] == 1
    open_panel(page, "Report card")
    tick_each_way(page.get_by_label("Also try to teach it back"), lambda state: state.testing.relearn)
    for place in (1, 0):
        page.get_by_label("Test photos").select_option(index=place)
        assert state().testing.photos == page.get_by_label("Test photos").input_value()
        assert bool(state().testing.photos) == bool(place)


def test_the_theme_the_lesson_and_back_are_remembered(page):
    gate, first = (page.get_by_role("button", name=name) for name in ("3. Gate", "1. Model"))
    button(page, "Light or dark").click()
    button(page, "Learn").click()
    settle(page)
    gate.click()
    settle(page)
    page.go_back()
    expect(first).to_have_attribute("aria-current", "true")
    page.go_forward()
    expect(gate).to_have_attribute("aria-current", "true")
    page.get_by_label("Places").get_by_role("button", name="Erase").click()
    settle(page)
    page.reload()
    button(page, "Learn").click()
    expect(gate).to_have_attribute("aria-current", "true")
    expect(page.locator("body")).to_have_class(re.compile("dark"))


def test_a_browser_that_blocks_storage_still_erases(browser, server):
    with browser.new_context() as context:
        context.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error('Denied') }})")
        page = context.new_page()
        page.goto(server[1])
        erase(page, "kiwi")
        expect(side(page, "erased")).to_contain_text("Without kiwi")


def test_erasures_outlast_a_restart_of_the_server(browser, models, pool, tmp_path):
    env = os.environ | {"SPACE_CACHE": str(tmp_path), "SPACE_RETRIEVER": models["retriever"]}
    options, port = ("--model", models["idefics3"], "--pools", str(pool), "--login", "class:secret"), free_port()

    def log_in(page):
        page.get_by_label("username").fill("class")
        page.get_by_label("password").fill("secret")
        button(page, "Login").click()

    with served(*options, env=env, port=port) as (url, _):
        page = visit(browser, url)
        log_in(page)
        erase(page, "mango")
        said = side(page, "erased").inner_text()
    in_sight(page.get_by_text("The server does not answer"))
    with served(*options, env=env, port=port):
        in_sight(button(page, "Log in again"))
        button(page, "Log in again").click()
        log_in(page)
        settle(page)
        assert "Without mango" in said
        assert side(page, "erased").inner_text() == said
        open_panel(page, "Your erasures")
        expect(rows(page)).to_have_text([re.compile("mango")])
    page.context.close()
