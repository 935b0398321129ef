"""The page, in a real browser. Set SCREENSHOTS to a folder to keep a picture of each step."""

import os
import re
import time

import pytest
from playwright.sync_api import expect

from space_demo import load_erasure
from space_demo.assets import asset
from space_demo.erase.training import Trainer
from tests.browser import button, chromium, erase, find_anchors, open_tab, slide, visit
from tests.helpers import make_pool, serving, zip_folder


@pytest.fixture(scope="module")
def site(hosting):
    with serving(hosting) as (_, url), chromium() as browser:
        yield browser, url


@pytest.fixture
def page(site):
    page, errors, elsewhere = visit(*site), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda r: elsewhere.append(r.url) if not r.url.startswith((site[1], "data:", "blob:")) else None)
    yield page
    page.context.close()
    assert not errors
    assert not elsewhere


def shot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def say(page, message):
    page.locator("#message textarea, #message input").fill(message)
    button(page, "Ask").click()
    expect(page.locator("#message textarea, #message input")).to_have_value("")


def remove_photo(page):
    page.get_by_label("Remove Image").click()
    expect(page.locator("#photo").get_by_text("Drop Image Here")).to_be_visible()


def chat_about_the_new_photo(page):
    expect(page.locator("#photo img")).to_have_attribute("src", re.compile(r"image\.jpeg"))
    page.wait_for_timeout(1000)  # a new photo restarts the chat, and nothing on the page marks the end of that
    say(page, "Still there?")
    expect(page.locator("#erased").get_by_test_id("bot")).to_have_count(1)


def upload(page, name, file):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=name).click()
    chooser.value.set_files(file)


def test_the_four_steps(page, site, photo, tmp_path):
    expect(page.locator("#status")).to_contain_text("idefics3 on CPU")
    for name in ("Find anchors", "Erase"):
        expect(button(page, name)).to_be_disabled()
    shot(page, "1-concepts")

    find_anchors(page, "Mangoes")
    expect(page.get_by_text("Left out as showing “mango”: 5.")).to_be_visible()
    expect(page.locator("#anchors img")).to_have_count(6)
    page.get_by_role("checkbox", name=re.compile(r"^1\. ")).uncheck()
    page.get_by_role("button", name="Map of the anchors").click()
    expect(page.locator(".map .anchor")).to_have_count(6)
    shot(page, "2-anchors")

    button(page, "Erase").click()
    expect(page.locator("#erase-status")).to_contain_text("Done")
    expect(page.get_by_text("L_orth", exact=True)).to_be_visible()
    shot(page, "3-erase")

    expect(page.locator("#message textarea, #message input")).to_have_value(re.compile("fruit"))
    say(page, "<b>What</b> is this?")
    say(page, "Are you sure?")
    for side in ("#original", "#erased"):
        expect(page.locator(side).get_by_test_id("bot")).to_have_count(2)
        expect(page.locator(side)).to_contain_text("<b>What</b> is this?")
    shot(page, "4-compare")

    with page.expect_download() as download:
        page.get_by_text("Download the adapter").click()
    download.value.save_as(tmp_path / "erasure.zip")
    record = load_erasure(tmp_path / "erasure.zip").record
    assert (record.concepts.erase, len(record.unticked)) == (("mango",), 1)

    page.reload()
    expect(page.get_by_label("Your erasures", exact=True)).to_have_value("1. mango (space)")
    stranger = visit(*site)
    expect(stranger.get_by_label("Your erasures", exact=True)).to_be_hidden()
    upload(stranger, "Open a downloaded erasure", tmp_path / "erasure.zip")
    expect(stranger.get_by_label("Your erasures", exact=True)).to_have_value("1. mango (space)")
    stranger.context.close()


def test_mistakes_end_in_a_message_and_keep_earlier_results(page, photo, tmp_path):
    erase(page, "kiwi")
    page.get_by_label("Concepts to erase").fill(" , ")
    button(page, "Find anchors").click()
    expect(page.get_by_role("alert")).to_contain_text("Type a concept")

    (tmp_path / "notes.png").write_text("not a picture")
    remove_photo(page)
    page.locator("#photo input[type=file]").set_input_files(tmp_path / "notes.png")
    expect(page.get_by_text("“notes.png” is not a picture")).to_be_visible()
    remove_photo(page)
    page.locator("#photo input[type=file]").set_input_files(photo)
    chat_about_the_new_photo(page)
    expect(page.get_by_text("is not a picture")).to_have_count(0)


@pytest.mark.parametrize("source", ["paste", "webcam"])
def test_a_photo_can_be_removed_and_another_pasted_or_taken(source, page, photo):
    erase(page, "kiwi")
    say(page, "What is this?")
    remove_photo(page)
    expect(page.locator("#erased").get_by_test_id("bot")).to_have_count(0)
    button(page, "Ask").click()
    expect(page.get_by_text("Choose a photo first.")).to_be_visible()

    page.context.grant_permissions(["camera", "clipboard-read", "clipboard-write"])
    if source == "paste":
        copy = "b => navigator.clipboard.write([new ClipboardItem({'image/png': new Blob([Uint8Array.from(b)], %s)})])"
        page.evaluate(copy % "{type: 'image/png'}", list(photo.read_bytes()))
        page.get_by_label("Paste from clipboard").click()
    else:
        page.get_by_label("Capture from camera").click()
        page.get_by_text("Click to Access Webcam").click()
        page.wait_for_function("document.querySelector('#photo video')?.readyState > 2")
        page.get_by_label("capture photo").click()
    chat_about_the_new_photo(page)


@pytest.mark.parametrize("how", ["Stop", "closing the tab"])
def test_stopping_frees_the_worker(how, site, monkeypatch):
    steps, retention = [], Trainer.retention

    def slowly(*args, **options):
        steps.append(time.sleep(2))
        return retention(*args, **options)

    monkeypatch.setattr(Trainer, "retention", slowly)
    page = visit(*site)
    find_anchors(page, f"durian {len(how)}")
    button(page, "Erase").click()
    expect(page.locator("#erase-status")).to_contain_text("s left")
    expect(page.locator("#erase-status")).to_contain_text("Training")
    if how == "Stop":
        waiting = visit(*site)
        find_anchors(waiting, "fig")
        button(waiting, "Erase").click()
        expect(waiting.locator("#erase-status")).to_contain_text("queue: 1/1")
        waiting.context.close()
        button(page, "Stop").click()
        expect(page.locator("#erase-status")).to_contain_text("Stopped")
        expect(button(page, "Stop")).to_be_hidden()
    else:
        page.context.close()
    time.sleep(4)
    taken = len(steps)
    time.sleep(3)
    assert len(steps) == taken < 12


def test_domains_own_pools_and_added_concepts(page, tmp_path):
    page.get_by_role("button", name="The paper's domains").click()
    page.get_by_label("Dog breeds").check()
    expect(page.get_by_label("Concepts to erase")).to_have_value(re.compile("^cocker spaniel, Shih Tzu"))
    expect(page.get_by_label("Concepts to keep")).to_have_value(re.compile("beagle"))
    page.get_by_label("Concepts to keep").fill("")
    own = make_pool(tmp_path / "own", ["<img src=x onerror=a>", "fig", "date"], 3, seed=4)
    upload(page, "Upload a zip of your own pictures", zip_folder(own, tmp_path / "Mine.zip"))
    expect(page.get_by_label("Mine (yours).zip", exact=True)).to_be_checked()
    erase(page, "fig")
    expect(page.locator("#anchors")).to_contain_text("<img src=x onerror=a>")
    page.get_by_role("button", name="Add a concept, or delete").click()
    page.get_by_label("Concept to add").fill("date")
    button(page, "Add").click()
    expect(page.get_by_label("Your erasures", exact=True)).to_have_value("2. fig, date (space)")
    button(page, "Delete this erasure").click()
    expect(page.get_by_label("Your erasures", exact=True)).to_have_value("1. fig (space)")


def test_the_sliders_and_the_deeper_tabs(page):
    erase(page, "mango")
    open_tab(page, "Strength")
    expect(page.get_by_text("At strength 1,")).to_be_visible()
    slide(page, "Strength", 0)
    expect(page.get_by_text(re.compile("At strength 0,.* by 0%"))).to_be_visible()
    expect(page.get_by_text("The likeliest answers")).to_be_visible()

    open_tab(page, "Spectra")
    size = page.get_by_role("cell", name=re.compile(" of 128"))
    before = int(size.inner_text().split()[0])
    slide(page, "ε", 3)
    expect(size).not_to_have_text(f"{before} of 128")
    assert int(size.inner_text().split()[0]) > before
    expect(page.get_by_text(re.compile("^after: entropy"))).to_be_visible()

    open_tab(page, "Bring it back")
    button(page, "Try to bring it back").click()
    expect(page.get_by_role("cell", name="reverse logic")).to_be_visible()

    open_tab(page, "Report card")
    button(page, "Score this erasure").click()
    expect(page.locator("#report")).to_contain_text("mango: not known to this model")
    expect(page.locator("#report")).to_contain_text("does not show that real photos")
    page.get_by_text("Rendered text read").click()
    expect(page.locator("#report .thumb:visible")).to_have_count(12)
    with page.expect_download() as download:
        page.get_by_text("Report to hand in").click()
    assert download.value.suggested_filename == "report.html"

    open_tab(page, "What if")
    button(page, "Run it and compare").click()
    expect(page.locator("#what-if")).to_contain_text("B: mango (space, projector False)")
    expect(page.locator("#what-if")).to_contain_text("Spectral entropy")


def test_the_example_and_every_lesson(page):
    open_tab(page, "Learn")
    expect(page.get_by_text("Run the example above first").first).to_be_visible()
    page.get_by_role("button", name="Show me").click()
    expect(page.locator("#showcase figure")).to_have_count(2)
    lessons = page.locator("#lessons")
    alive = {
        "strength": lambda: lessons.get_by_text("At strength 1,"),
        "map": lambda: lessons.locator(".map"),
        "epsilon": lambda: lessons.get_by_text("Retained covariance"),
        "flatness": lambda: slide(page, "What if the spectrum were…", -1) or lessons.get_by_role("cell", name="0.0000"),
        "cutoff": lambda: lessons.get_by_text("FA = 0%"),
        "attack": lambda: button(page, "Try to bring it back").click() or lessons.get_by_text("only bans the word on"),
    }
    for number, lesson in enumerate(asset("lessons"), 1):
        open_tab(page, f"{number}. {lesson['short']}")
        expect(page.get_by_role("heading", name=lesson["title"])).to_be_visible()
        expect(lessons.locator(".katex:visible")).to_have_count(1)
        expect(alive[lesson["control"]]()).to_be_visible()
