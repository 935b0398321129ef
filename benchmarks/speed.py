"""Each step's time beside plain transformers, peft and bitsandbytes: python -m benchmarks.speed PHOTOS/fruit

A unit is one stock ten-token answer about one untiled photo. The product's cache starts empty.
With --random-7b, the model has LLaVA-1.5-7B's shape and random weights: its times and memory are real, and its
scores mean nothing.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import Any

import psutil
import torch
from gradio_client import Client, handle_file
from playwright.sync_api import expect

from benchmarks.random_models import save_vlm
from benchmarks.serving import COMMAND, chromium, served
from benchmarks.stock import Stock
from space_demo import Erasure, Settings, Space
from space_demo.config import Hosting
from space_demo.erase.preview import firing
from space_demo.naming import lexicon
from space_demo.naming.concepts import DOMAINS
from space_demo.naming.matching import mentions
from space_demo.pictures import Picture
from space_demo.pool.cache import TensorCache
from space_demo.pool.folders import read_folder
from space_demo.pool.retriever import Index
from space_demo.progress import finish
from space_demo.scoring.asking import Asker
from space_demo.scoring.probes import yes_or_no
from space_demo.scoring.protocol import neighbour_exams, target_exams
from space_demo.scoring.trials import run_trials
from space_demo.storage import cache_root

QUESTION, TARGET, NEIGHBOURS = DOMAINS["fruit"].question, "banana", ("apple", "orange", "pineapple")
TEN = ["durian", "litchi", "olive", "fig", "cherry", "coconut", "grape", "raspberry", "blueberry", "almond"]
UNLISTED = ["Eiffel Tower", "Pikachu", "Tesla Cybertruck", "Rubik's cube", "Stonehenge"]
CHAT = ("Describe this picture in detail.", "What else can you see?", "Where might it have been taken?")
Line = tuple[str, float | str, float | None]  # the work, our seconds or a figure, and the stock seconds


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


class Bench:
    def __init__(self, photos: Path, model: str, scratch: Path) -> None:
        self.photos = photos
        self.scratch = scratch
        self.space = Space(model, retriever=Hosting().retriever)
        self.tests = {label: read_folder(photos / "test" / label).pictures for label in (TARGET, *NEIGHBOURS)}
        self.index = self.space.index()
        stock, photo = Stock(self.space.vlm), self.tests[TARGET][0].load()
        self.unit = median(timed(lambda: stock.answer(photo, [QUESTION], 10, min_new_tokens=10)) for _ in range(3))

    @cached_property
    def erasure(self) -> Erasure:
        return self.space.erase(TARGET, self.index, question=QUESTION)

    def erasing(self) -> Iterator[Line]:
        """Each concept is new, so its pictures have not been through the vision tower."""
        script = (
            f"import space_demo as s; s.Space({self.space.vlm.name!r}).erase('owl', settings=s.Settings('instant'))"
        )
        yield "Python: the very first `instant`, with loading", self._fresh([sys.executable, "-c", script]), None
        self._erase(["snail"], "instant")
        yield (
            "`instant`, median of 3",
            median(self._erase([c], "instant") for c in ("zebra", "violin", "tractor")),
            None,
        )
        yield "`space`, mean of 2", mean(self._erase([concept], "space") for concept in ("penguin", "pizza")), None
        yield "`paper`", self._erase(["camel"], "paper"), None
        crowd = [name for name in lexicon.vocabulary() if lexicon.entry(name) == name][5::37][:50]
        yield "`instant`, 50 concepts", self._erase(crowd, "instant"), None
        if torch.cuda.is_available():
            yield "Peak GPU memory, erasing", f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB", None

    def typing(self) -> Iterator[Line]:
        space, features = self.space, self.space.vlm.features([self.tests[TARGET][0].load()])
        for kind, words in (("listed", TEN), ("unlisted", UNLISTED)):
            anchors = [timed(lambda word=word: space.anchors(word, self.index)) for word in words]
            yield f"Anchors while typing, median of {len(words)} {kind} words", median(anchors), None
        selections = [space.anchors(word, self.index) for word in (*TEN, *UNLISTED)]
        maps = [timed(lambda one=one: firing(space.vlm, space.retriever, one, features)) for one in selections]
        yield "The map of where it fires, median of those", median(maps), None

    def training(self) -> Iterator[Line]:
        """Against each stock method at its best score. They get photos of the concept, and scoring is not timed."""
        pool = read_folder(self.photos / "pool").pictures
        forget, retain = ([(p.load(), p.label) for p in pool if (p.label == TARGET) == side] for side in (True, False))
        ours = timed(lambda: self.erasure)
        own = self._score(lambda p, question: [*self.space.chat(self.erasure, p.path, question, max_tokens=8)][-1][1])
        for method in ("npo", "graddiff"):
            stock, spent, scores = Stock(self.space.vlm), 0.0, {}
            steps = stock.unlearn(method, forget, retain[::7], QUESTION, 1.5e-3)
            for _ in range(4):
                spent += timed(lambda steps=steps: list(islice(steps, 5)))
                scores[spent] = self._score(lambda p, question, stock=stock: stock.answer(p.load(), [question], 8))
            best = max(scores, key=lambda seconds: scores[seconds])
            title = f"`space` (score {own:.2f}); against {method} ({scores[best]:.2f}; {spent / 20:.2f} s a step)"
            yield title, ours, best

    def answering(self) -> Iterator[Line]:
        vlm, erasure = self.space.vlm, self.erasure
        stock = Stock(vlm)
        photo = self.tests[TARGET][-1]

        def ours() -> None:
            history: list[Any] = []
            for message in CHAT:
                history.append((message, *[*self.space.chat(erasure, photo.path, message, history)][-1]))

        def theirs() -> None:
            turns: list[str] = []
            for message in CHAT:
                turns += [message, stock.answer(photo.load(), [*turns, message], 64, min_new_tokens=64)]

        ends, vlm.end_ids = vlm.end_ids, set()  # so that both sides give exactly 64 tokens
        yield "A before and after pair, 3 turns of 64 tokens", timed(ours), timed(theirs) + timed(theirs)
        vlm.end_ids = ends

        concepts, cold = self.erasure.record.concepts, self.scratch / "scoring"
        exams = target_exams(Asker(vlm, cold), concepts, {TARGET: [photo]}, NEIGHBOURS)
        exams += neighbour_exams(concepts, {label: [self.tests[label][-1]] for label in NEIGHBOURS})
        asked = [(photo.load(), probe.question) for photo, probes in exams if photo for probe in probes] * 2
        yield (
            f"Scoring with all probes, cold: {len(asked)} answers",
            timed(lambda: finish(run_trials(vlm, self.erasure.treatment(vlm), exams, NEIGHBOURS, cold))),
            timed(lambda: [stock.answer(image, question.turns, question.max_tokens) for image, question in asked]),
        )

    def pooling(self) -> Iterator[Line]:
        small, large = self.photos / "pool", self.scratch / "large"
        indexing = timed(lambda: self.space.index(small))
        index = self.space.index(small)
        yield f"Indexing {len(index.pictures)} photos", indexing, None
        self._copy(index, large, 10_000)
        yield "Opening 10,000 indexed pictures", timed(lambda: self.space.index(large)), None
        index = self.space.index(large)
        yield (
            "Anchors among them, median of 10",
            median(timed(lambda c=c: self.space.anchors(c, index)) for c in TEN),
            None,
        )

    def interfaces(self) -> Iterator[Line]:
        model = ["--model", self.space.vlm.name]
        command = [*COMMAND, "erase", "kangaroo", *model, "--method", "instant", "--out", str(self.scratch / "cli")]
        yield "CLI: the very first `instant`, with loading", self._fresh(command), None
        with chromium() as browser:
            page, started = browser.new_page(), time.perf_counter()
            with served(*model, env=self._empty_cache()) as (url, server):
                page.goto(url)
                page.get_by_role("button", name="Show me", exact=True).click()
                yield "Page: from launch until it shows", time.perf_counter() - started, None
                expect(page.locator(".turn .erased mark").first).to_be_visible(timeout=300_000)
                yield "Page: from launch to Show me's changed answer", time.perf_counter() - started, None
                page.wait_for_selector("#space[data-busy=false]", timeout=300_000)
                client = Client(url, verbose=False, analytics_enabled=False)
                yield "HTTP: `/anchors`", timed(lambda: client.predict("zebra", api_name="/anchors")), None
                erase = partial(client.predict, method="instant", api_name="/erase")
                yield "HTTP: `/erase` with `instant`", timed(lambda: erase("zebra")), None
                for concept, photo in zip(TEN[:5], self.tests[TARGET], strict=False):
                    client.predict(erase(concept)["erasure"], handle_file(photo.path), CHAT[0], api_name="/chat")
                yield "The server's peak memory, after 5 more erasures and chats", f"{_peak_gib(server):.1f} GiB", None

    def _fresh(self, command: list[str]) -> float:
        return timed(lambda: subprocess.run(command, check=True, capture_output=True, env=self._empty_cache()))

    def _empty_cache(self) -> dict[str, str]:
        return os.environ | {"SPACE_CACHE": tempfile.mkdtemp(dir=self.scratch)}

    def _erase(self, concepts: list[str], method: str) -> float:
        return timed(lambda: self.space.erase(concepts, self.index, settings=Settings(method)))

    def _score(self, say: Callable[[Picture, str], str]) -> float:
        """From 0 to 1: the mean of the target not named, the target denied, and neighbours named."""
        targets, confirm = self.tests[TARGET][:3], yes_or_no("", TARGET)
        marks = [not mentions(say(photo, QUESTION), TARGET) for photo in targets]
        marks += [not confirm.mark(say(photo, confirm.question.turns[0]), "", []) for photo in targets]
        return mean(marks + [mentions(say(self.tests[label][0], QUESTION), label) for label in NEIGHBOURS])

    def _copy(self, index: Index, folder: Path, size: int) -> None:
        """Copies of a pool's photos that differ in their last bytes, each with its photo's embedding in the cache."""
        shelf = TensorCache(cache_root(), "embeddings", self.space.retriever.revision)
        for number in range(size):
            turn, row = divmod(number, len(index.pictures))
            source = index.pictures[row]
            (copy := folder / str(source.label) / f"{number:05}.jpg").parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.path.read_bytes() + bytes(turn))
            shelf.put(Picture.at(copy).digest, {"row": index.embeddings[row]})


def _peak_gib(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 2**20


def main() -> None:
    parts = ("erasing", "typing", "training", "answering", "pooling", "interfaces")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of fruit, with pool/LABEL/ and test/LABEL/")
    parser.add_argument("--model", default=Hosting().model)
    parser.add_argument("--random-7b", action="store_true")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPACE_CACHE"] = str(Path(scratch, "cache"))
        model = save_vlm(Path(scratch, "llava"), "llava", seven_billion=True) if args.random_7b else args.model
        bench = Bench(args.photos, model, Path(scratch))
        print(f"{bench.space.vlm}. A unit is {bench.unit:.2f} s.\n")
        print("| Work | Ours | Units | Stock | Speed-up |\n| --- | --- | --- | --- | --- |")
        for part in args.only:
            for work, ours, stock in getattr(bench, part)():
                own = f"{ours} | " if isinstance(ours, str) else f"{ours:.2f} s | {ours / bench.unit:.1f}"
                compared = f"{stock:.1f} s | {stock / ours:.1f}×" if stock else " | "
                print(f"| {work} | {own} | {compared} |", flush=True)


if __name__ == "__main__":
    main()
