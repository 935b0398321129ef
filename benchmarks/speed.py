"""Each step's time beside plain transformers, peft and bitsandbytes: python -m benchmarks.speed PHOTOS/fruit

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
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import Any

import psutil
import torch
from gradio_client import Client
from space_demo.erase.material import prepare_pool

from benchmarks.random_models import save_vlm
from benchmarks.serving import COMMAND, served
from benchmarks.stock import Stock
from space_demo import Settings, Space
from space_demo.concepts import DOMAINS
from space_demo.config import Hosting
from space_demo.hosting import gpu
from space_demo.names import mentions
from space_demo.pool.cache import Shelf
from space_demo.pool.folders import read_folder
from space_demo.pool.pictures import Picture
from space_demo.progress import finish
from space_demo.scoring.probes import yes_or_no
from space_demo.scoring.protocol import neighbour_exams, target_exams
from space_demo.scoring.trials import run_trials
from space_demo.storage import cache_root

QUESTION, TARGET, NEIGHBOURS = DOMAINS["fruit"].question, "banana", ("apple", "orange", "pineapple")
TEN = ["durian", "litchi", "olive", "fig", "cherry", "coconut", "grape", "raspberry", "blueberry", "almond"]
CHAT = ("Describe this picture in detail.", "What else can you see?", "Where might it have been taken?")
Line = tuple[str, float | str, float | None]  # the work, our seconds or a figure, and the stock seconds


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


class Bench:
    def __init__(self, photos: Path, model: str, prototype: Path | None, scratch: Path) -> None:
        self.photos, self.prototype, self.scratch = photos, prototype, scratch
        self.space = Space(model, retriever=Hosting().retriever)
        self.tests = {label: read_folder(photos / "test" / label).pictures for label in (TARGET, *NEIGHBOURS)}
        self.pools = {size: self._pool(size) for size in (100, 10_000)}
        self.index = self.space.index(self.pools[100])
        finish(prepare_pool(self.space.vlm, self.index, QUESTION))
        self.erasure = self.space.erase(TARGET, self.index)

    def erasing(self) -> Iterator[Line]:
        theirs = None
        if self.prototype:
            command = [sys.executable, self.prototype, self.photos / "pool", self.scratch / "prototype", "durian"]
            theirs = float(subprocess.check_output(command, text=True).split()[0])
        yield (
            "`instant`, 1 concept; against the prototype",
            median(self._erase([c], "instant") for c in TEN[:3]),
            theirs,
        )
        ours = self._erase(TEN[3:4], "space")
        if torch.cuda.is_available():
            yield "Peak GPU memory, erasing", f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB", None
        stock, images = Stock(self.space.vlm), [picture.load() for picture in self.index.pictures[::3][:30]]
        yield (
            "`space`, 1 concept; against 30 one-photo answers",
            ours,
            sum(timed(lambda i=i: stock.answer(i, [QUESTION])) for i in images),
        )
        yield "`instant`, 10 concepts", self._erase(TEN, "instant"), None

    def training(self) -> Iterator[Line]:
        """The stock methods get photos of the concept, and the time that it takes to score them is not counted."""
        pool = read_folder(self.photos / "pool").pictures
        forget, retain = ([(p.load(), p.label) for p in pool if (p.label == TARGET) == side] for side in (True, False))
        ours = self._erase([TARGET], "space")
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
        vlm, stock, photo = self.space.vlm, Stock(self.space.vlm), self.tests[TARGET][-1]

        def ours() -> None:
            history: list[Any] = []
            for message in CHAT:
                history.append((message, *[*self.space.chat(self.erasure, photo.path, message, history)][-1]))

        def theirs() -> None:
            turns: list[str] = []
            for message in CHAT:
                turns += [message, stock.answer(photo.load(), [*turns, message], 64, min_new_tokens=64)]

        ends, vlm.end_ids = vlm.end_ids, set()  # so that both sides give exactly 64 tokens
        yield "A before and after pair, 3 turns of 64 tokens", timed(ours), timed(theirs) + timed(theirs)
        vlm.end_ids = ends
        yield (
            "A move of the strength slider",
            timed(lambda: gpu.strength_job(self.space, self.erasure, photo, 2.0)),
            None,
        )

        concepts, cold = self.erasure.record.concepts, self.scratch / "scoring"
        exams = target_exams(vlm, concepts, {TARGET: [photo]}, NEIGHBOURS)
        exams += neighbour_exams(concepts, {label: [self.tests[label][-1]] for label in NEIGHBOURS})
        asked = [(photo.load(), probe.question) for photo, probes in exams if photo for probe in probes] * 2
        yield (
            f"Scoring with all probes, cold: {len(asked)} answers",
            timed(lambda: finish(run_trials(vlm, self.erasure.treatment(vlm), exams, NEIGHBOURS, cold))),
            timed(lambda: [stock.answer(image, question.turns, question.max_tokens) for image, question in asked]),
        )

    def pooling(self) -> Iterator[Line]:
        cold = self.scratch / "indexing"
        yield "Indexing 100 pictures, cold", timed(lambda: finish(self.space.indexing(self.pools[100], cold))), None
        for size, pool in self.pools.items():
            yield f"Opening {size:,} cached pictures", timed(lambda pool=pool: self.space.index(pool)), None
            index = self.space.index(pool)
            previews = [
                timed(lambda c=c, index=index, size=size: self.space.anchors(f"{c} {size}", index)) for c in TEN
            ]
            yield f"Anchor preview, {size:,} pictures: the median of 10", median(previews), None

    def interfaces(self) -> Iterator[Line]:
        model = ["--model", self.space.vlm.name]
        for size, pool in self.pools.items():
            self.space.erase("quince", pool, question=QUESTION, settings=Settings("instant"))
            options = [
                "--pool",
                pool,
                "--method",
                "instant",
                "--question",
                QUESTION,
                "--out",
                self.scratch / f"cli{size}",
            ]
            command = [*COMMAND, "erase", "quince", *model, *options]
            yield (
                f"CLI: `instant`, {size:,} pictures, start-up included",
                timed(lambda c=command: subprocess.run(c, check=True, capture_output=True)),
                None,
            )
        started, env = time.perf_counter(), os.environ | {"SPACE_CACHE": str(self.scratch / "fresh")}
        with served(*model, env=env) as (url, server):
            yield "Page: from launch until it shows", time.perf_counter() - started, None
            client = Client(url, verbose=False, analytics_enabled=False)
            client.predict("cat", api_name="/erase")
            yield "Page: from launch to the end of the very first erasure", time.perf_counter() - started, None
            yield "Page: `/anchors`", timed(lambda: client.predict("zebra", api_name="/anchors")), None
            yield (
                "Page: `instant`, 1 concept, its pictures cached",
                timed(lambda: client.predict("cat", method="instant", api_name="/erase")),
                None,
            )
            yield "Page: the server's peak memory", f"{_peak_gib(server):.1f} GiB", None

    def _erase(self, concepts: list[str], method: str) -> float:
        return timed(lambda: self.space.erase(concepts, self.index, question=QUESTION, settings=Settings(method)))

    def _score(self, say: Callable[[Picture, str], str]) -> float:
        """From 0 to 1: the mean of the target not named, the target denied, and neighbours named."""
        targets, confirm = self.tests[TARGET][:3], yes_or_no("", TARGET)
        marks = [not mentions(say(photo, QUESTION), TARGET) for photo in targets]
        marks += [not confirm.mark(say(photo, confirm.question.turns[0]), "", []) for photo in targets]
        return mean(marks + [mentions(say(self.tests[label][0], QUESTION), label) for label in NEIGHBOURS])

    def _pool(self, size: int) -> Path:
        """100 photos, and copies that differ in their last bytes. Copies take their photo's cached embedding."""
        folder, retriever = self.scratch / f"pool{size}", self.space.retriever
        index = self.space.index(self.photos / "pool")
        chosen = sorted(range(len(index.pictures)), key=lambda i: index.pictures[i].path.name)[:100]
        shelf = Shelf(cache_root(), "embeddings", retriever.revision)
        for number in range(size):
            source = index.pictures[i := chosen[number % 100]]
            (copy := folder / str(source.label) / f"{number:05}.jpg").parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.path.read_bytes() + bytes(number // 100))
            if not shelf.get(digest := Picture.at(copy).digest):
                shelf.put(digest, {"row": index.embeddings[i]})
        return folder


def _peak_gib(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 2**20


def main() -> None:
    parts = ("erasing", "training", "answering", "pooling", "interfaces")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of fruit, with pool/LABEL/ and test/LABEL/")
    parser.add_argument("--model", default=Hosting().model)
    parser.add_argument("--random-7b", action="store_true")
    parser.add_argument("--prototype", type=Path, help="a script to time `instant` against: SCRIPT POOL OUT CONCEPT")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = save_vlm(Path(scratch, "llava"), "llava", seven_billion=True) if args.random_7b else args.model
        bench = Bench(args.photos, model, args.prototype, Path(scratch))
        print(f"{bench.space.vlm}\n\n| Work | Ours | Stock | Speed-up |\n| --- | --- | --- | --- |")
        for part in args.only:
            for work, ours, stock in getattr(bench, part)():
                compared = f"{stock:.1f} s | {stock / ours:.1f}×" if stock else "– | –"
                print(f"| {work} | {ours if isinstance(ours, str) else f'{ours:.2f} s'} | {compared} |", flush=True)


if __name__ == "__main__":
    main()
