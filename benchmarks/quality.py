"""How well each method erases: python -m benchmarks.quality PHOTOS --out DIR

docs/quality.md says what PHOTOS holds. Each erasure is saved as it is made, and each row's answers as it finishes, so a
run can be resumed, or shared between processes with --only. After a change to a method, choose another DIR.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from peft import PeftModel
from pydantic import TypeAdapter

from benchmarks.cases import QUESTIONS, SHORT, Case, Cases
from benchmarks.invention import inventions
from benchmarks.stock import Stock
from benchmarks.tables import BRIEF, Results, comparison_tables, tables
from benchmarks.verdicts import agreement
from space_demo import Erasure, Plan, Scope, Settings, Space
from space_demo.config import MODEL, RETRIEVER
from space_demo.erase.methods import METHODS
from space_demo.erase.settings import ABLATIONS
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.retriever import Index
from space_demo.progress import finish
from space_demo.scoring.asking import Asker, Said
from space_demo.scoring.comparing import comparing, erased
from space_demo.scoring.comparison import PROBES, Comparison
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Exam, Trial, examine, trial_of
from space_demo.storage import cache_root, write_whole
from space_demo.vlm.treatment import ORIGINAL

OURS = ("instant", "space")
OTHER_MODELS = {
    "SmolVLM2": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    "SmolVLM-256M": "HuggingFaceTB/SmolVLM-256M-Instruct",
}
SHORT_PROBES = ("original", "rephrased", "yes or no", "neighbour named", "agreement", "same caption", "general text")
RESULTS = TypeAdapter[Results](Results)


@dataclass(frozen=True)
class Row:
    """Cases that are each erased alone."""

    cases: Callable[[Cases], list[Case]] = Cases.singles
    method: str = Settings.method  # or none, to see what changes when a photo is only saved again as a JPEG
    own_pool: bool = False  # the domain's, in place of the starter pool
    part: slice = field(default_factory=lambda: slice(None))  # of the cases
    measures: Sequence[str] = ()  # only these
    inventions: bool = False
    verdicts: bool = False  # set the quick check against a full score
    model: str = ""
    quantize: str = ""
    dtype: str | None = None
    aligned: bool = False  # take the path of a tower that is no SigLIP
    tiled: bool = False  # ask stock peft, under the stock processor's tiling


@dataclass(frozen=True)
class Compared:
    """What `space-demo compare` does, with a domain's concepts erased together."""

    plan: Plan
    probes: Sequence[str] = PROBES
    own_pool: bool = True
    quantize: str = ""


def rows() -> dict[str, Row | Compared]:
    """The cheapest and most telling come first."""
    groups = {
        "one concept": Row(inventions=True),
        "cluttered pairs": Row(Cases.pairs, inventions=True),
        "three cluttered things": Row(Cases.pairs, part=slice(3), inventions=True),
        "five breeds": Row(Cases.breeds),
        "50 concepts": Row(Cases.crowd),
        "cluttered substitutes": Row(Cases.cluttered_substitutes),
        "verdicts": Row(Cases.pairs, verdicts=True),
        "the domain's pool": Row(own_pool=True, part=slice(1, None, 2), measures=BRIEF),
        "categories": Row(Cases.categories),
        "substitutes": Row(Cases.substitutes),
        "listing": Row(Cases.listing),
    }
    first, *others = (
        {f"{name}/{method}": replace(row, method=method) for name, row in groups.items()} for method in OURS
    )
    table: dict[str, Row | Compared] = {**first}
    table["one concept/JPEG"] = Row(method="", measures=["neighbour named", "neighbour confirmed", "agreement"])
    table["cluttered pairs/JPEG"] = Row(Cases.pairs, "", measures=["caption", "short", "other things"], inventions=True)
    table["listing/JPEG"] = Row(Cases.listing, "", measures=["other things"])
    table["compare/paper"] = Compared(Plan(["paper"]))
    table["compare/ablations"] = Compared(Plan(ablations=list(ABLATIONS)), SHORT_PROBES)
    table["compare/starter pool"] = Compared(Plan(["paper"]), SHORT_PROBES, own_pool=False)
    table["compare/ours"] = Compared(Plan(OURS), own_pool=False)
    for more in others:
        table |= more
    table["compare/methods"] = Compared(Plan(list(METHODS)), SHORT_PROBES)
    table["compare/4 bits"] = Compared(Plan(["paper"]), SHORT_PROBES, quantize="4bit")
    few = Row(method="space", part=slice(1, None, 6), measures=BRIEF)
    for name, model in OTHER_MODELS.items():
        table |= {
            f"{name}/{method}": replace(few, method=method, model=model, part=slice(1, None, 3)) for method in OURS
        }
    fewer = replace(few, part=slice(1, None, 12))  # a CPU is very slow at float16, and tiling makes 17 pictures of one
    return table | {
        "checks/space": few,
        "checks/at 4 bits": replace(few, quantize="4bit"),
        "checks/as for another tower": replace(few, aligned=True),
        "checks/two concepts": fewer,
        "checks/in float16": replace(fewer, dtype="float16"),
        "checks/in stock peft, tiled": replace(fewer, measures=["short", "neighbour named"], tiled=True),
    }


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.out: Path = args.out / "tuning" if args.tune else args.out
        self.usual = Space(args.model, args.quantize, args.retriever)
        self._other = lru_cache(1)(Space)
        self._index = cache(self.usual.index)

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.args.photos, int(not self.args.tune), self._asker(self.usual))

    def run(self) -> None:
        for name, row in rows().items():
            if not re.search(self.args.only, name):
                continue
            started = time.monotonic()
            if isinstance(row, Compared):
                self.compare(name, row, self.cases)
            elif not (file := self.out / f"{name}.json").exists():
                write_whole(file, RESULTS.dump_json(self.measure(row, self.cases), indent=1).decode())
            print(f"{name}: {time.monotonic() - started:.0f} s", flush=True)
            self.write_tables()
        print(self.write_tables())

    def write_tables(self) -> str:
        files = {name: self.out / f"{name}.json" for name in rows()}
        found = tables(
            {name: RESULTS.validate_json(file.read_bytes()) for name, file in files.items() if file.exists()}
        )
        found |= {name: file.read_text("utf-8") for name in files if (file := self.out / name / "table.md").exists()}
        text = "".join(f"## {title}\n\n{table}\n\n" for title, table in found.items())
        write_whole(self.out / "tables.md", text)
        return text

    def measure(self, row: Row, cases: Cases) -> Results:
        space = self._space(row.model, row.quantize, row.dtype, row.aligned)
        asker = self._asker(space)
        chosen = [case.only(row.measures) for case in row.cases(cases)[row.part]]
        if row.method:
            found = self._erase_and_ask(space, row, chosen)
            results = {case.name: trials for case, trials in zip(chosen, found, strict=True)}
        else:
            results = {"JPEG": self._resaved(asker, [exam for case in chosen for exam in case.exams])}
        if not row.inventions:
            return results
        photos = {photo.digest: photo for case in chosen for photo, _ in case.exams if photo}
        return {case: results[case] + more for case, more in inventions(asker, results, photos).items()}

    def compare(self, name: str, row: Compared, cases: Cases) -> None:
        """Every second known label of each domain is erased, and the others are its neighbours."""
        space, plan = self._space(quantize=row.quantize), replace(row.plan, seeds=self.args.seeds)
        count = self.args.per_label
        scope = Scope(count, count, unrelated=cases.everyday, probes=row.probes, batch=self.args.batch)
        reports: dict[str, list[Report]] = defaultdict(list)
        notes: list[str] = []
        for domain in self.args.domains:
            labels = [known.label for known in cases.known if known.domain == domain]
            concepts = Concepts.parse(labels[::2], question=QUESTIONS[domain])
            index, photos = self._pool(domain, row.own_pool), cases.tests(domain, labels, count)
            found = finish(comparing(space, concepts, index, photos, plan, scope, self.out))
            notes += found.notes
            for way, own in found.reports.items():
                reports[way] += own
        comparison = Comparison(reports, notes)
        comparison.save(self.out / name)
        answers = {way: [trial for report in own for trial in report.trials] for way, own in reports.items()}
        write_whole(self.out / name / "answers.json", RESULTS.dump_json(answers, indent=1).decode())
        write_whole(self.out / name / "table.md", comparison_tables(comparison))

    def _erase_and_ask(self, space: Space, row: Row, cases: Sequence[Case]) -> list[list[Trial]]:
        """All erasures come first, so that batches can run across them."""
        settings, folder = Settings(row.method), self.out / "aligned" if row.aligned else self.out
        selections = []
        for case in cases:
            pool, question = self._pool(case.domain, row.own_pool), QUESTIONS[case.domain]
            selections.append(space.anchors(case.concepts, pool, (), question, settings, instead=case.instead))
        erasures = [finish(erased(space, selection, folder)) for selection in selections]
        if row.tiled:
            return [_in_stock_peft(space, erasure, case.exams) for erasure, case in zip(erasures, cases, strict=True)]
        sittings = [(erasure.treatment(space.vlm), case.exams) for erasure, case in zip(erasures, cases, strict=True)]
        asker = self._asker(space)
        return agreement(asker, selections, sittings) if row.verdicts else finish(examine(asker, sittings))

    def _space(self, model: str = "", quantize: str = "", dtype: str | None = None, aligned: bool = False) -> Space:
        if not (model or quantize or dtype or aligned):
            return self.usual
        make = Space if aligned else self._other
        space = make(model or self.args.model, quantize or self.args.quantize, self.args.retriever, dtype=dtype)
        space.retriever = self.usual.retriever
        if aligned:
            space.vlm.family = replace(space.vlm.family, siglip=False)
        return space

    def _asker(self, space: Space) -> Asker:
        return Asker(space.vlm, cache_root(), batch=self.args.batch)

    def _pool(self, domain: str, own: bool) -> Index:
        return self._index(self.args.photos / domain / "pool" if own else "starter")

    def _resaved(self, asker: Asker, exams: Sequence[Exam]) -> list[Trial]:
        """No erasure at all: the second answer is the original's, about a copy that was saved again as a JPEG."""
        probed = list(dict.fromkeys((photo, probe) for photo, probes in exams if photo for probe in probes))
        (folder := self.out / "resaved").mkdir(parents=True, exist_ok=True)
        copies = {}
        for photo in dict.fromkeys(photo for photo, _ in probed):
            photo.load().save(copy := folder / f"{photo.digest}.jpg")
            copies[photo] = Picture.at(copy)
        befores = finish(asker.both([(ORIGINAL, photo, probe.question) for photo, probe in probed]))
        afters = finish(asker.both([(ORIGINAL, copies[photo], probe.question) for photo, probe in probed]))
        return [
            trial_of(*pair, before, replace(after, same_tokens=False))
            for pair, (before, _), (after, _) in zip(probed, befores, afters, strict=True)
        ]


def _in_stock_peft(space: Space, erasure: Erasure, exams: Sequence[Exam]) -> list[Trial]:
    """With none of our code between photo and answer. Each takes a minute, so a measure gets one photo."""
    probed = {probe.name: (photo, probe) for photo, probes in reversed(exams) if photo for probe in probes}.values()
    stock: Any = Stock(space.vlm, tiles=True)

    def answers() -> list[Said]:
        texts = [stock.answer(photo.load(), probe.question.turns, SHORT) for photo, probe in probed]
        return [Said(text, True, 0.0, False) for text in texts]

    befores = answers()
    with tempfile.TemporaryDirectory() as scratch:
        erasure.save(adapter := Path(scratch, "adapter"))
        stock.model = PeftModel.from_pretrained(stock.model, adapter)
    return [trial_of(*pair, before, after) for pair, before, after in zip(probed, befores, answers(), strict=True)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The rows: {'; '.join(rows())}.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--tune", action="store_true", help="use the half of the photos that is never reported")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--retriever", default=RETRIEVER)
    parser.add_argument("--quantize", choices=["4bit", "none"], default="none")
    parser.add_argument("--batch", type=int, default=24, help="pictures to ask about at once")
    parser.add_argument("--domains", nargs="+", choices=QUESTIONS, default=["fruit"], help="for the compare rows")
    parser.add_argument("--seeds", type=int, default=1, help="for the compare rows")
    parser.add_argument("--per-label", type=int, default=6, help="photos, for the compare rows")
    Benchmark(parser.parse_args(argv)).run()


if __name__ == "__main__":
    main()
