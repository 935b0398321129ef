"""A class at once, on loopback, with a tiny model: python -m benchmarks.load [--visitors 100] [--erasures 200]

Half of the visitors make the page's own requests, and half use the HTTP API. Every answer is checked against the one
that the visitor's own downloaded adapter gives here.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from gradio_client import Client, handle_file
from markupsafe import Markup

from benchmarks.random_models import save_retriever, save_vlm
from benchmarks.serving import served
from benchmarks.stand_ins import make_pool
from space_demo import Space, load_erasure
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.pool.starter import example_photos

GROWTH = 0.05  # of the server's memory, from the first half to the last quarter
PATIENCE = 600  # seconds for one request
PHOTO = example_photos()[0]


@dataclass(frozen=True)
class Visit:
    concept: str
    archive: Path
    said: str


class Program:
    def __init__(self, url: str, downloads: Path) -> None:
        self.client = Client(
            url, verbose=False, analytics_enabled=False, download_files=downloads, httpx_kwargs={"timeout": PATIENCE}
        )

    def visit(self, concept: str) -> Visit:
        made = self.client.predict(concept, api_name="/erase")
        said = self.client.predict(made["erasure"], handle_file(PHOTO.path), GENERAL_QUESTION, api_name="/chat")
        return Visit(concept, Path(made["zip"]), said["erased"])


class Page:
    """What assets/page.js does, without a browser."""

    def __init__(self, url: str, downloads: Path) -> None:
        self.client = httpx.Client(base_url=f"{url}page/", timeout=PATIENCE)
        self.downloads = downloads
        self.token = ""

    def visit(self, concept: str) -> Visit:
        self._act("clear")
        self._act("photo", value=PHOTO.digest)
        self._act("erase", value=concept)
        view: dict[str, Any] = {"version": 0, "shown": {}, "busy": True}
        regions: dict[str, str] = {}
        while view["busy"]:
            view = self._post("look", version=view["version"], shown=view["shown"]).json()
            regions |= view["regions"]
        if regions["notice"]:
            raise RuntimeError(regions["notice"])
        [run] = re.findall(r'data-run="(\w+)"', regions["answers"])
        said = re.findall(r'<p class="said">(.*?)</p>', regions["answers"].partition("side erased")[2], re.DOTALL)
        archive = self.downloads / f"{run}.zip"
        archive.write_bytes(self._post("download", run=run, kind="zip").content)
        return Visit(concept, archive, Markup("".join(said)).striptags())

    def _act(self, action: str, **arguments: str) -> None:
        self.token = self._post("act", action=action, arguments=arguments).json()["token"]

    def _post(self, route: str, **body: object) -> httpx.Response:
        return self.client.post(route, json={"token": self.token} | body).raise_for_status()


def run(root: Path, visitors: int, erasures: int) -> bool:
    model = save_vlm(root / "model", "idefics3")
    env = os.environ | {"SPACE_CACHE": str(root / "cache"), "SPACE_RETRIEVER": save_retriever(root / "retriever")}
    memory: list[float] = []
    with served("--model", model, "--pools", str(make_pool(root / "pool")), env=env) as (url, server):
        room = [(Page if seat % 2 else Program)(url, root) for seat in range(visitors)]

        def attend(seat: int) -> list[Visit]:
            visits = []
            for number in range(seat, erasures, visitors):
                visits.append(room[seat].visit(f"thing {number}"))
                memory.append(server.memory_info().rss / 2**20)
            return visits

        started = time.perf_counter()
        with ThreadPoolExecutor(visitors) as threads:
            visits = [visit for some in threads.map(attend, range(visitors)) for visit in some]
        seconds = time.perf_counter() - started

    space = Space(model)
    wrong = sum(not _is_its_own(space, visit) for visit in visits)
    distinct = len({_letters(visit.said) for visit in visits})
    quarter = len(memory) // 4
    early, late = max(memory[: 2 * quarter]), max(memory[-quarter:])
    print(f"{len(visits)} erasures and chats by {visitors} visitors in {seconds:.0f} s, with no error.")
    print(f"Answers from a wrong adapter: {wrong}. Distinct answers, without which that could not show: {distinct}.")
    print(f"The server's memory: at most {early:.0f} MiB in the first half, and {late:.0f} MiB in the last quarter.")
    return not wrong and distinct > len(visits) / 2 and late < (1 + GROWTH) * early


def _is_its_own(space: Space, visit: Visit) -> bool:
    erasure = load_erasure(visit.archive)
    *_, (_, expected) = space.chat(erasure, PHOTO.path, GENERAL_QUESTION)
    return _letters(visit.said) == _letters(expected) and erasure.record.concepts.erase == (visit.concept,)


def _letters(text: str) -> str:
    """A random model also says control characters, which HTML does not keep."""
    return re.sub(r"\W", "", text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=100)
    parser.add_argument("--erasures", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not run(Path(scratch), args.visitors, args.erasures))
