"""The lessons: their words, and each one's control in a real browser."""

import math
import re

import pytest
from markupsafe import escape
from playwright.sync_api import expect

from space_demo.erase.settings import ABLATIONS
from space_demo.hosting import gpu
from space_demo.hosting.jobs import UNEXPECTED
from space_demo.hosting.session import Session
from space_demo.hosting.state import STRENGTHS
from space_demo.ui.lessons import SCREENS
from space_demo.ui.panels import VARIANTS
from space_demo.ui.views import regions
from tests.browser import button, chromium, enter, erase, in_sight, settle, shot, slide, visit
from tests.helpers import act, serving

JARGON = """adapter anchor auc bound collapse connector covariance cross-entropy edit eigenvalue eigenvector energy
entropy gate key l_iso l_orth l_task label layer leak loss neighbour orthogonal patch pool projector protected retained
retriever lora cosine state similarity spectrum strength threshold token ε""".split()  # noqa: SIM905


@pytest.mark.parametrize("term", JARGON)
def test_a_term_is_defined_where_it_first_appears(term):
    text = " ".join(part for screen in SCREENS for part in (*screen.content["idea"], screen.content["try"])).lower()
    first = re.search(rf"(?<![\w-]){term}(e?s)?\b", text)
    assert text[: first.start()].count("*") % 2 == 1


def test_each_what_if_switch_says_what_it_removes():
    assert all(VARIANTS[name].about.startswith("Removes") for name in ABLATIONS)


@pytest.fixture(scope="module")
def server(hosting):
    with pytest.MonkeyPatch.context() as patch, serving(hosting) as running:
        patch.setattr(gpu, "ANSWER_TOKENS", 6)  # a model with random weights never ends an answer
        yield running


@pytest.mark.parametrize(("method", "told"), [("ban", "changes no weights"), ("paper", "Training step")])
def test_every_screen_can_be_drawn_for_another_method(server, method, told):
    session = Session(server[0], server[0].visitors.new())
    for name, value in (("method", method), ("steps", "2")):
        act(session, "setting", name=name, value=value)
    act(session, "erase", value="kiwi, plum")
    drawn = []
    for screen in SCREENS:
        act(session, "lesson", value=screen.number)
        if not screen.content["control"].endswith("_toy"):
            drawn.append(regions(session)["learn"])
    assert any(told in html for html in drawn)
    assert not any(escape(UNEXPECTED) in html or "Erase “cat”" in html for html in drawn)


@pytest.fixture(scope="module")
def page(server):
    """One visitor, who has erased "mango"."""
    with chromium() as browser:
        page, errors = visit(browser, server[1], touch=True), []
        page.on("pageerror", lambda error: errors.append(error))
        page.get_by_role("radio", name="Both").click()
        erase(page, "mango")
        button(page, "Learn").click()
        yield page
    assert not errors


@pytest.fixture
def stored(page, server):
    return server[0].visitors[page.evaluate("localStorage.getItem('space-token')")].rows()[0]


def open_screen(page, control):
    """Its words, its lit diagram and its control share the first screen, and the equation comes after them."""
    screen = next(screen for screen in SCREENS if screen.content["control"] == control)
    page.get_by_role("button", name=f". {screen.lesson['short']}").click()
    if screen.content is not screen.lesson["screens"][0]:
        in_sight(page.get_by_role("heading", name=screen.lesson["screens"][0]["title"]))
        button(page, "Next: part 2").click()
    in_sight(page.get_by_role("heading", name=screen.content["title"]))
    settle(page)
    for part in (".diagram", ".try"):
        in_sight(page.locator(part))
    lit = page.locator(".diagram [aria-current=true]").evaluate_all("boxes => boxes.map(box => box.className)")
    assert set(lit) == set(screen.lesson["lights"])
    card = page.locator(".control")
    if "equation" in screen.content:
        picture, equation = card.bounding_box(), page.locator("#learn math").bounding_box()
        assert equation["y"] > picture["y"] + picture["height"]
    shot(page, f"lesson-{screen.number}")
    return card


def fact(card, title):
    return card.locator(f"dt:text-is('{title}') + dd")


def shown(card, name):
    return float(card.locator(f"[data-shows={name}]").inner_text().rstrip("°%"))


def test_reading_a_photo(page):
    card = open_screen(page, "reading")
    expect(fact(card, "Patches")).to_have_text("64")
    expect(fact(card, "Tokens for the photo")).to_have_text("16")
    in_sight(card.get_by_text("Text-Guided Proxy Anchor Selection"))
    before = card.locator(".tokens").inner_text()
    button(page, "lion").click()
    expect(card.locator(".frame img")).to_have_attribute("alt", "lion")
    settle(page)
    assert card.locator(".tokens").inner_text() != before


def test_the_map_keeps_one_scale_for_all_concepts(page):
    card = open_screen(page, "map")
    places = []
    for concept in ("mango", "lime"):
        enter(page, "Concept to map", concept)
        in_sight(card.get_by_text(f"Similarity to “{concept}”"))
        read = "spots => spots.map(spot => [+spot.textContent.split('·')[1], parseFloat(spot.style.left)])"
        places += card.locator(".spot").evaluate_all(read)
    lefts = [left for _, left in sorted(places)]
    assert lefts == sorted(lefts)
    assert len(set(lefts)) > 2


def test_the_strength_moves_the_bars_but_never_reorders_them(page):
    card = open_screen(page, "strength")
    answers = card.locator(".chances b").all_inner_texts()
    assert answers
    slide(page, "Strength", len(STRENGTHS) - 1)
    assert card.locator(".chances b").all_inner_texts() == answers
    in_sight(card.get_by_text("Patches that the edit changes"))
    slide(page, "Strength", 0)
    assert card.locator(".chances b").all_inner_texts() == answers
    in_sight(card.get_by_text("No patch lights up"))


def test_the_null_space_toy_by_mouse_keyboard_and_touch(page):
    card = open_screen(page, "null_space_toy")
    plane, handle = card.locator("svg").bounding_box(), card.locator(".handle")
    in_sight(card.locator("svg"))

    def at(across, down):
        return plane["x"] + across * plane["width"], plane["y"] + down * plane["height"]

    handle.hover()
    page.mouse.down()
    page.mouse.move(*at(0.9, 0.33))  # along the retained patches
    page.mouse.up()
    assert shown(card, "retainedDragged") > 50
    assert shown(card, "retainedProjected") < 0.01
    page.touchscreen.tap(*at(0.5, 0.15))
    across = shown(card, "conceptProjected")
    assert across > 50 * shown(card, "retainedProjected") > 0
    handle.press("ArrowUp")
    assert shown(card, "conceptProjected") > across

    slide(page, "ε", -1.5)
    assert shown(card, "conceptProjected") == 0
    slide(page, "ε", 1)
    assert shown(card, "retainedProjected") == shown(card, "retainedDragged") > 0


def test_each_layer_and_each_stop_of_epsilon_has_its_own_null_space(page, stored):
    card = open_screen(page, "epsilon")
    expect(card.get_by_text("retained inputs", exact=True)).to_be_in_viewport()
    for layer, spectra in enumerate(stored.erasure.record.spectra.values()):
        page.get_by_label("Adapted layer").select_option(index=layer)
        settle(page)
        value, unit = card.locator("output").inner_text().split()
        assert (float(value), unit) == (pytest.approx(spectra.chosen.epsilon, rel=0.05), "(yours)")
    for stop in (0, 2):
        slide(page, "ε", -stop)
        expect(fact(card, "Axes in the null space")).to_have_text(f"{128 - spectra.cuts[stop].protected} of 128")


def test_the_cross_entropy_toy(page):
    card = open_screen(page, "task_toy")
    slide(page, "Chance of “Tiger”", 5)
    assert shown(card, "loss") == pytest.approx(-math.log(0.05), abs=0.01)


def test_the_papers_method_joins_the_labels_and_turns_its_anchors(page, server, stored):
    card = open_screen(page, "labels")
    anchors = [source.label for source in stored.erasure.record.pictures]
    expect(card.locator(".chances b")).to_have_text(anchors)
    button(page, "Erase it with the paper’s method too").click()
    expect(card.get_by_text("paper (the paper’s)")).to_have_count(len(anchors))
    in_sight(card.get_by_text("space (ours)").last)

    card = open_screen(page, "turning")
    _, paper = server[0].visitors[page.evaluate("localStorage.getItem('space-token')")].rows()
    first, *_, last = turning = paper.erasure.record.turning
    lane = card.locator(".lane span").first
    before = lane.get_attribute("style")
    slide(page, "Training step", len(turning) - 1)
    expect(card.locator(".lanes output")).to_have_text([f"{a:.2f} → {b:.2f}" for a, b in zip(first, last, strict=True)])
    assert lane.get_attribute("style") != before
    in_sight(card.locator(".lanes"))


def test_the_orth_toy_turns_the_concept_only_while_l_orth_counts(page):
    card = open_screen(page, "orth_toy")
    start = {name: shown(card, name) for name in ("orth", "angle")}
    slide(page, "Training step", 30)
    assert shown(card, "orth") < start["orth"] / 10
    assert shown(card, "angle") > start["angle"] + 25
    assert shown(card, "task") > 0
    slide(page, "Weight of L_orth", 0)
    assert {name: shown(card, name) for name in start} == start


def test_the_iso_toy_collapses(page):
    card = open_screen(page, "iso_toy")
    assert (shown(card, "loss"), shown(card, "entropy")) == (0, round(math.log(2), 2))
    slide(page, "Squash", 100)
    assert (shown(card, "loss"), shown(card, "entropy")) == (0.5, 0)


def test_an_over_strong_edit_moves_the_photos_spectrum(page):
    card = open_screen(page, "collapse")
    slide(page, "Strength", 0)
    assert len(set(fact(card, "Entropy").inner_text().split(" → "))) == 1
    slide(page, "Strength", len(STRENGTHS) - 1)
    assert len(set(fact(card, "Entropy").inner_text().split(" → "))) == 2
    in_sight(card.get_by_text("erased less original"))


def test_a_limit_on_tokens_cuts_the_answers_off(page):
    card = open_screen(page, "cutoff")
    slide(page, "Tokens allowed", 2)
    expect(card.locator(".tokens span")).to_have_count(2 * 3)
    in_sight(card.get_by_text("FA = 0 of 3"))


def test_a_question_of_ones_own_and_the_tricks(page):
    card = open_screen(page, "leaks")
    enter(page, "Your question", "<b>Which</b> fruit?")
    expect(card.locator(".asked")).to_have_text("<b>Which</b> fruit?")
    page.get_by_label("Your question").fill("typed meanwhile")
    in_sight(card.locator(".erased .said"))
    button(page, "Try to bring it back").click()
    in_sight(card.get_by_text("only bans the word on"))
    expect(page.get_by_label("Your question")).to_have_value("typed meanwhile")


def test_the_auc_counts_the_pairs_that_are_drawn(page):
    card = open_screen(page, "odds")
    expect(card.locator(".odds")).to_have_count(2)
    for side in card.locator(".odds").all():
        in_sight(side)
        read = "spots => spots.map(spot => parseFloat(spot.style.left))"
        targets, others = (lane.locator("span").evaluate_all(read) for lane in side.locator(".lane").all())
        wins = sum((target > other) + (target == other) / 2 for target in targets for other in others)
        area = float(side.locator("h3").inner_text().split("= ")[1])
        assert area == pytest.approx(wins / len(targets) / len(others), abs=0.04)


def test_no_screen_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    button(page, "1. Model").click()
    for screen in SCREENS:
        in_sight(page.get_by_role("heading", name=screen.content["title"]))
        in_sight(page.locator(".diagram"))
        assert page.locator("#learn .card").evaluate_all("cards => cards.every(c => c.scrollWidth <= c.clientWidth)")
        page.locator(".onward .primary").click()
    in_sight(page.get_by_label("Concept to erase"))
