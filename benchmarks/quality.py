"""How well each method erases: python -m benchmarks.quality PHOTOS --out DIR

docs/quality.md says what PHOTOS holds. Each row's answers are saved as it finishes, and each erasure as it is made, so
a run can be resumed, or shared between processes with --only.
"""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from peft import PeftModel

from benchmarks.cases import QUESTIONS, SHORT, Case, Cases
from benchmarks.examiner import Examiner, Item
from benchmarks.stock import Stock
from benchmarks.tables import SHOULD_STAY, Result, write_tables
from space_demo import Erasure, Settings, Space
from space_demo.config import MODEL
from space_demo.erase.settings import ABLATIONS, METHODS
from space_demo.pictures import Picture
from space_demo.scoring.gibberish import is_gibberish
from space_demo.storage import write_whole

BRIEF = ("short", "yes", "neighbours")
SMOLVLM2 = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


@dataclass(frozen=True)
class Row:
    cases: Callable[[Cases], list[Case]] = Cases.singles
    settings: Settings = field(default_factory=Settings)
    own_pool: bool = False  # the domain's, in place of the starter pool
    part: slice = field(default_factory=lambda: slice(None))  # of the cases
    measures: Sequence[str] = ()  # only these
    model: str = MODEL
    quantize: str = "none"
    dtype: str | None = None
    aligned: bool = False  # take the path of a tower that is no SigLIP
    tiled: bool = False  # ask stock peft, under the stock processor's tiling


def rows() -> dict[str, Row]:
    instant = Settings("instant")
    few = Row(part=slice(1, None, 6), measures=BRIEF)
    fewer = replace(few, part=slice(1, None, 12))  # a CPU is very slow at float16, and tiling makes 17 pictures of one
    table = {
        "space": Row(),
        "instant": Row(settings=instant),
        "space, the domain's pool": Row(own_pool=True, part=slice(1, None, 2), measures=BRIEF),
        "categories": Row(Cases.categories),
        "substitutes": Row(Cases.substitutes),
        "clutter": Row(Cases.in_clutter),
        "50 concepts": Row(Cases.crowd),
        "50 concepts, instant": Row(Cases.crowd, instant),
        "checks/space": few,
        "checks/space at 4 bits": replace(few, quantize="4bit"),
        "checks/space, two concepts": fewer,
        "checks/space in float16": replace(fewer, dtype="float16"),
        "checks/space in stock peft, tiled": replace(fewer, measures=BRIEF[::2], tiled=True),
        "checks/space, as for another tower": replace(few, aligned=True),
        "checks/instant": replace(few, settings=instant),
        "checks/instant, as for another tower": replace(few, settings=instant, aligned=True),
        "checks/instant on SmolVLM2": replace(few, settings=instant, model=SMOLVLM2),
    }
    compared = table["space, the domain's pool"]
    table |= {f"methods/{name}": replace(compared, settings=Settings(name)) for name in METHODS}
    ablated = replace(compared, part=slice(3, None, 4))
    table["ablations/paper"] = replace(ablated, settings=Settings("paper"))
    for name, change in ABLATIONS.items():
        table[f"ablations/{name}"] = replace(ablated, settings=Settings("paper", **change))
    return table


def measure(row: Row, cases: Cases, out: Path) -> list[Result]:
    space = _space(row.model, row.quantize, row.dtype, row.aligned)
    examiner = Examiner(space.vlm, out)
    asked, befores, afters = [], [], []
    for case in row.cases(cases)[row.part]:
        folder = _erased(space, row, case, cases.root, out)
        items = [item for item in case.items if item.measure in (row.measures or [item.measure])]
        if row.tiled:
            items = list({item.measure: item for item in reversed(items)}.values())  # each takes a minute
            answers = _in_stock_peft(space, folder, items)
            befores += [before for before, _ in answers]
            afters += [after for _, after in answers]
        treatment = Erasure.load(folder).treatment(space.vlm)
        asked += [(case, item, treatment) for item in items]
    if not row.tiled:
        befores = examiner.originals([(item.photo, item.question) for _, item, _ in asked])
        afters = examiner.answers([(treatment, item.photo, item.question) for _, item, treatment in asked])
    return [_result(case.name, item, *said) for (case, item, _), *said in zip(asked, befores, afters, strict=True)]


def resaving(cases: Cases, out: Path) -> list[Result]:
    """No erasure at all: how many answers change when a photo is only saved again as a JPEG."""
    asked = (item for case in (*cases.singles(), *cases.in_clutter()) for item in case.items)
    items = list({(i.measure, i.photo, i.question, i.names): i for i in asked if i.measure in SHOULD_STAY}.values())
    (folder := out / "resaved").mkdir(parents=True, exist_ok=True)
    copies = {item.photo: folder / f"{item.photo.digest}.jpg" for item in items}
    for photo, copy in copies.items():
        photo.load().save(copy)
    befores = cases.examiner.originals([(item.photo, item.question) for item in items])
    afters = cases.examiner.originals([(Picture.at(copies[item.photo]), item.question) for item in items])
    return [_result("JPEG", *each) for each in zip(items, befores, afters, strict=True)]


def _erased(space: Space, row: Row, case: Case, photos: Path, out: Path) -> Path:
    changes = [f"{name}={value}" for name, value in vars(row.settings).items() if value != getattr(Settings, name)]
    pool = photos / case.domain / "pool" if row.own_pool else "starter"
    maker = [Path(row.model).name, space.vlm.precision, Path(pool).name, *changes, *["aligned"] * row.aligned]
    folder = out / "erasures" / ", ".join(maker) / case.name
    if not folder.exists():
        question = QUESTIONS[case.domain]
        space.erase(case.concepts, pool, question=question, settings=row.settings, instead=case.instead).save(folder)
    return folder


def _in_stock_peft(space: Space, adapter: Path, items: Sequence[Item]) -> list[tuple[str, str]]:
    """With none of our code between photo and answer."""
    stock = Stock(space.vlm, tiles=True)
    befores = [stock.answer(item.photo.load(), item.question.turns, SHORT) for item in items]
    stock.model = PeftModel.from_pretrained(stock.model, adapter)
    afters = [stock.answer(item.photo.load(), item.question.turns, SHORT) for item in items]
    return list(zip(befores, afters, strict=True))


def _result(case: str, item: Item, before: str, after: str) -> Result:
    return {
        "case": case,
        "measure": item.measure,
        "photo": f"{item.photo.path.parent.name}/{item.photo.name}",
        "question": item.question.turns[0],
        "answers": [before, after],
        "hits": [bool(item.hit(said, before)) for said in (before, after)],
        "gibberish": [is_gibberish(said) for said in (before, after)],
    }


@cache
def _space(model: str, quantize: str, dtype: str | None, aligned: bool) -> Space:
    space = Space(model, quantize, dtype=dtype)
    if aligned:
        space.vlm.family = replace(space.vlm.family, siglip=False)
    return space


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--tune", action="store_true", help="use the half of the photos that is never reported")
    args = parser.parse_args()
    examiner = Examiner(_space(MODEL, "none", None, False).vlm, args.out)
    cases = Cases(args.photos, int(not args.tune), examiner)
    table = rows()
    files = {name: args.out / f"{name}.json" for name in (*table, "JPEG")}
    for name, file in files.items():
        if re.search(args.only, name) and not file.exists():
            results = measure(table[name], cases, args.out) if name in table else resaving(cases, args.out)
            write_whole(file, json.dumps(results, indent=1))
            print(f"Measured: {name}", flush=True)
    write_tables({name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}, args.out)


if __name__ == "__main__":
    main()
