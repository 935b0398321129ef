"""Record docs/stage.webp from a running server with the default models: python -m scripts.record_stage URL

Each frame is a screenshot of the real page. The waits between them are cut short.
"""

import io
import sys

from PIL import Image
from playwright.sync_api import Page

from benchmarks.serving import chromium

TARGET = "docs/stage.webp"
ONLY_THE_CAT = "#thumbnails button:not(:first-child) { display: none }"  # the one example photo that is CC0


def record(page: Page) -> list[tuple[Image.Image, int]]:
    """Each frame, and the milliseconds to show it for."""
    frames = []

    def frame(milliseconds: int, once: str = "#space[data-busy=false]") -> None:
        page.wait_for_selector(once)
        frames.append((Image.open(io.BytesIO(page.screenshot(caret="initial"))), milliseconds))

    def type_in(label: str, text: str) -> None:
        for letter in text:
            page.get_by_label(label).press_sequentially(letter)
            frame(160, once="#space")

    page.add_style_tag(content=ONLY_THE_CAT)
    page.get_by_role("radio", name="Both").click()  # the method that shows every step
    frame(1500)
    type_in("Concept to erase", "cat")
    frame(1600)
    page.keyboard.press("Enter")
    frame(1800, once=".erased mark")
    frame(900, once=".losses")
    frame(2200)
    type_in("See it as…", "toaster")
    page.keyboard.press("Enter")
    frame(2400)
    page.get_by_role("button", name="Describe it").click()
    frame(4000)
    return frames


if __name__ == "__main__":
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1280, "height": 720})
        tab.set_default_timeout(600_000)
        tab.goto(sys.argv[1])
        pictures, durations = zip(*record(tab), strict=True)
    pictures[0].save(TARGET, save_all=True, append_images=pictures[1:], duration=durations, loop=0, quality=85)
