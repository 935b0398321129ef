"""Record docs/live.webp from a running server with the default models: python -m scripts.record_live URL

The browser's camera plays a drift over the example cat, which is CC0. Each frame is a screenshot of the real page,
and the waits between them are cut short.
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page

from benchmarks.live import pan
from benchmarks.serving import chromium
from space_demo.pool.starter import example_photos

TARGET = "docs/live.webp"
CLIP_FRAMES = 628  # one whole round of the drift, at a hundredth of a radian each


def write_clip(file: Path) -> None:
    photo = example_photos()[0].load()
    with open(file, "wb") as clip:
        for number in range(CLIP_FRAMES):
            pan(photo, number / 100).save(clip, "JPEG", quality=90)


def record(page: Page) -> list[tuple[Image.Image, int]]:
    """Each frame, and the milliseconds to show it for."""
    frames = []

    def film(count: int, once: str = "#live") -> None:
        page.wait_for_selector(once)
        frames.extend((Image.open(io.BytesIO(page.screenshot(caret="initial"))), 350) for _ in range(count))

    page.wait_for_selector("#space[data-busy=false]")
    page.get_by_role("radio", name="Can’t see it").click()
    page.get_by_role("button", name="Live", exact=True).click()
    film(6, once="#live-status:has-text('Frame')")
    for letter in "cat":
        page.get_by_label("Concept to erase").press_sequentially(letter)
        film(1)
    film(5, once="#live .legend:has-text('would be erased')")
    page.keyboard.press("Enter")
    page.wait_for_selector("#live .erased mark")
    film(12, once="#training .verdict")
    return frames


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_clip(camera := Path(scratch, "clip.mjpeg"))
        with chromium(f"--use-file-for-fake-video-capture={camera}") as browser:
            tab = browser.new_page(viewport={"width": 1280, "height": 720}, permissions=["camera"])
            tab.set_default_timeout(600_000)
            tab.goto(sys.argv[1])
            pictures, durations = zip(*record(tab), strict=True)
    pictures[0].save(TARGET, save_all=True, append_images=pictures[1:], duration=durations, loop=0, quality=70)
