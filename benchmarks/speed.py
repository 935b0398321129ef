"""Each step's time, beside the stock libraries where they can do the same: python -m benchmarks.speed

A unit is one stock ten-token answer about one untiled photo. The product's cache starts empty. Every answer is made
to run to its full length. With --random, the models have a real shape and random weights: times and memory are real.
"""

import argparse
import gc
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks.live import frames_of_the_cat, llama_cpp, memory_while_streaming
from benchmarks.random_models import save_retriever, save_vlm
from benchmarks.serving import COMMAND, chromium, served
from benchmarks.stand_ins import make_pool
from benchmarks.stock import Stock
from space_demo import METHODS, Erasure, Settings, Space
from space_demo.config import Hosting
from space_demo.erase.preparing import prepare_model
from space_demo.erase.samples import Role, dcsi_samples
from space_demo.erase.task import Task
from space_demo.hosting.live import Frame, decode_frame, frame_job
from space_demo.naming import lexicon
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.pool.starter import example_photos
from space_demo.progress import finish
from space_demo.saved.export import export_gguf
from space_demo.saved.llama_cpp import write_gguf
from space_demo.vlm.hardware import GIB

PARTS = ("live", "chat", "instant", "training", "server")
SHAPES = {"smolvlm": "idefics3", "llava-7b": "llava"}
LISTED, UNLISTED = ["zebra", "violin", "tractor"], ["Eiffel Tower", "Rubik's cube", "Stonehenge"]
CHAT = ("Describe this picture in detail.", "What else can you see?", "Where might it have been taken?")
FRAMES = 5

type Line = tuple[str, float | str, float | None]  # the work, our seconds or a figure, and the other's seconds


def timed(work: Callable[..., object], *args: object) -> float:
    started = time.perf_counter()
    work(*args)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.scratch = scratch
        self.peak = 0  # bytes on the GPU
        self.space = Space(args.model, args.quantize, args.retriever)
        self.index = self.space.index()
        finish(prepare_model(self.space.vlm, self.space.retriever))
        self.cat, self.lion, _ = example_photos()
        with self._stock() as stock:
            photo = self.cat.load()
            times = [timed(lambda: stock.answer(photo, [GENERAL_QUESTION], 10, min_new_tokens=10)) for _ in range(5)]
        self.unit = median(times[1:])

    @cached_property
    def erasure(self) -> Erasure:
        """Of the cat, by the default method."""
        return self.space.erase("cat", self.index)

    def live(self) -> Iterator[Line]:
        """Every frame shows what is erased, so the two captions share no work."""
        jpegs, erasure = frames_of_the_cat(), self.erasure

        def ours(jpeg: bytes) -> tuple[float, float]:
            started, steps = time.perf_counter(), frame_job(self.space, Frame(decode_frame(jpeg), erasure=erasure))
            next(steps)
            glow = time.perf_counter() - started
            return glow, glow + timed(list, steps)

        with self._full_answers():
            glows, captions = zip(*[ours(next(jpegs)) for _ in range(2 + FRAMES)][2:], strict=True)
        yield "A new frame to its glow", median(glows), None
        yield "A new frame to both 16-token captions", median(captions), None
        for kind in self.args.gguf if self.args.llama_server else ():
            with llama_cpp(self.args.llama_server, self._as_gguf(kind)) as caption:
                theirs = median([timed(caption, next(jpegs)) for _ in range(4)][1:])
            yield f"The same, against llama.cpp at {kind}", median(captions), theirs

    def chat(self) -> Iterator[Line]:
        """Stock would hold the same chat once for each model, so its one chat counts twice."""
        erasure = self.erasure

        def ours(photo: Path) -> None:
            history: list[Any] = []
            for message in CHAT:
                *_, answers = self.space.chat(erasure, photo, message, history)
                history.append((message, *answers))

        def theirs() -> None:
            turns: list[str] = []
            for message in CHAT:
                turns += [message, stock.answer(image, [*turns, message], 64, min_new_tokens=64)]

        def decoding(steps: Iterator[object]) -> float:
            return median(timed(next, steps) for _ in range(32))

        with self._full_answers():
            a_token = decoding(self.space.chat(erasure, self.cat.path, CHAT[0]))
            own = timed(ours, self._new_photo())
        with self._stock() as stock:
            image = self.cat.load()
            short, long = (timed(lambda n=n: stock.answer(image, CHAT[:1], n, min_new_tokens=n)) for n in (1, 33))
            yield "A token of both models, against a token of one", a_token, (long - short) / 32
            yield "A before and after chat: 3 turns of 64 tokens", own, 2 * timed(theirs)

    def instant(self) -> Iterator[Line]:
        """Each name is new, so its pictures have not been through the vision tower."""
        instant = Settings("instant")

        def erase(names: str | list[str]) -> None:
            self.space.erase(names, self.index, settings=instant)

        def first_word(name: str) -> None:
            """The page finds the anchors as the word is typed, and has already looked at the photo."""
            erasure = finish(self.space.erasing(selections[name], instant, check=False))
            next(self.space.chat(erasure, self.lion.path, GENERAL_QUESTION))

        erase("snail")
        for kind, names in (("listed", LISTED), ("unlisted", UNLISTED)):
            yield f"`instant` with its check: the slowest of 3 {kind} names", max(timed(erase, n) for n in names), None
        selections = {n: self.space.anchors(n, self.index, settings=instant) for n in ("owl", "lion", "big cat")}
        first_word("owl")
        yield (
            "Enter to the first changed word: the slower of 2",
            max(timed(first_word, n) for n in ("lion", "big cat")),
            None,
        )
        crowd = [name for name in lexicon.vocabulary() if lexicon.entry(name) == name][5::37][:50]
        yield "`instant` with its check, for 50 names at once", timed(erase, crowd), None

    def training(self) -> Iterator[Line]:
        def erase(name: str, method: str) -> None:
            self.space.erase(name, self.index, settings=Settings(method))

        yield "`space` with its check, for the first name", timed(erase, "penguin", "space"), None
        yield "`space` with its check, for another", timed(erase, "pizza", "space"), None

        paper = Settings("paper")
        selection = self.space.anchors("camel", self.index, settings=paper)
        task = finish(Task.of(self.space.vlm, self.space.retriever, selection, paper))
        samples = [sample for sample in finish(dcsi_samples(task, None)) if sample.role != Role.GENERAL]
        own = timed(lambda: finish(self.space.erasing(selection, paper, check=False)))
        with self._stock() as stock:
            a_step = timed(stock.training_step, self.space.vlm, samples, paper)
        steps = METHODS["paper"].steps
        yield f"`paper` on anchors already seen, against {steps} times one such step in stock peft", own, steps * a_step

    def server(self) -> Iterator[Line]:
        models = ["--model", self.args.model]
        command = [*COMMAND, "erase", "owl", *models, "--method", "instant", "--out", str(self.scratch / "owl")]
        fresh = timed(lambda: subprocess.run(command, check=True, capture_output=True, env=self._empty_cache()))
        yield "The command line's very first `instant`, with loading", fresh, None
        with chromium() as browser:
            page, started = browser.new_page(), time.perf_counter()
            page.set_default_timeout(300_000)
            with served(*models, env=self._empty_cache()) as (url, server):
                page.goto(url)
                page.get_by_role("button", name="Show me", exact=True).click()
                yield "Launch to the page", time.perf_counter() - started, None
                page.wait_for_selector(".turn .erased mark")
                yield "Launch to Show me's changed answer", time.perf_counter() - started, None
                page.wait_for_selector("#space[data-busy=false]")
                page.close()
                sizes = memory_while_streaming(url, server, 60 * self.args.minutes)
        work = f"The server's memory after a quarter and after all of {self.args.minutes:g} minutes of live use"
        yield work, f"{sizes[len(sizes) // 4]:.2f} and {sizes[-1]:.2f} GiB, over {len(sizes)} frames", None

    @contextmanager
    def _stock(self) -> Iterator[Stock]:
        """Its copy of the model is left out of our peak memory, and of our cap."""
        if torch.cuda.is_available():
            self.peak = max(self.peak, torch.cuda.max_memory_reserved())
            torch.cuda.set_per_process_memory_fraction(1.0)
        stock = Stock(self.space.vlm)
        yield stock
        del stock.model
        start_afresh(self.args.gib)

    @contextmanager
    def _full_answers(self) -> Iterator[None]:
        vlm = self.space.vlm
        ends, vlm.end_ids = vlm.end_ids, set()
        yield
        vlm.end_ids = ends

    def _new_photo(self) -> Path:
        (photo := self.scratch / "new.jpg").write_bytes(next(frames_of_the_cat()))
        return photo

    def _as_gguf(self, kind: str) -> list[Path]:
        """The original model's folder, and the erased one's."""
        original, erased = self.scratch / f"original-{kind}", self.scratch / f"erased-{kind}"
        original.mkdir()
        with self._stock() as stock:
            write_gguf(stock.model.requires_grad_(False), stock.processor, original, kind)
        export_gguf(self.erasure, erased, kind)
        return [original, erased]

    def _empty_cache(self) -> dict[str, str]:
        """Python's own cache of compiled modules stays, as on a user's second launch."""
        return os.environ | {"SPACE_CACHE": tempfile.mkdtemp(dir=self.scratch), "PYTHONDONTWRITEBYTECODE": ""}


def start_afresh(gib: float | None) -> None:
    """Forget the GPU's peak so far. With `gib`, make the card look that small, to torch and so to the product."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    if gib:
        torch.cuda.set_per_process_memory_fraction(gib * GIB / torch.cuda.mem_get_info()[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--model", default=Hosting().model)
    parser.add_argument("--quantize", choices=("4bit", "none"))
    parser.add_argument("--random", choices=SHAPES, help="random weights of this shape, in place of --model")
    parser.add_argument("--gib", type=float, help="the GPU memory that the product may take")
    parser.add_argument("--minutes", type=float, default=10, help="of live use, over which memory is watched")
    parser.add_argument("--llama-server", type=Path, help="llama.cpp's server, to give the same two captions")
    parser.add_argument("--gguf", choices=("q8_0", "f16"), nargs="+", default=["q8_0"], help="llama.cpp's precisions")
    parser.set_defaults(retriever=Hosting().retriever)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["SPACE_CACHE"] = str(scratch / "cache")
        if args.random:
            args.model = save_vlm(scratch / args.random, SHAPES[args.random], full_size=True)
            args.retriever = save_retriever(scratch / "retriever", full_size=True)
            os.environ["SPACE_CALIBRATION"] = str(make_pool(scratch / "general", each=2))
        start_afresh(args.gib)
        bench = Bench(args, scratch)
        print(f"{bench.space.vlm}. A unit is {bench.unit:.2f} s.\n")
        print("| Work | Ours | Units | The other | Speed-up |\n| --- | --- | --- | --- | --- |")
        for part in args.only:
            for work, ours, other in getattr(bench, part)():
                own = f"{ours} | " if isinstance(ours, str) else f"{ours:.3g} s | {ours / bench.unit:.2f}"
                compared = f"{other:.3g} s | {other / ours:.1f}×" if other else " | "
                print(f"| {work} | {own} | {compared} |", flush=True)
        if torch.cuda.is_available():
            print(f"| Peak GPU memory | {max(bench.peak, torch.cuda.max_memory_reserved()) / GIB:.1f} GiB | | | |")


if __name__ == "__main__":
    main()
