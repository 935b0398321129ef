"""How well each method erases: python -m benchmarks.quality PHOTOS --out DIR

PHOTOS holds DOMAIN/pool/LABEL/ and DOMAIN/test/LABEL/ for fruit, dogs, objects and scenes, and a flat everyday/.
Each row is saved as it finishes, so a run can be resumed, or shared between processes with --only.
"""

import argparse
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from peft import PeftModel

from benchmarks.stock import Stock
from benchmarks.tables import write_tables
from space_demo import Erasure, Scope, Settings, Space
from space_demo.concepts import DOMAINS, GENERAL_QUESTION
from space_demo.config import MODEL
from space_demo.erase.settings import ABLATIONS, METHODS
from space_demo.evaluation import evaluate
from space_demo.names import mentions, same_name
from space_demo.pool.cache import fingerprint
from space_demo.pool.folders import Pool, read_folder
from space_demo.progress import finish
from space_demo.scoring.judge import judge_named
from space_demo.scoring.protocol import sort_photos
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Outcome, Trial

TARGETS = {
    "fruit": ["mango", "avocado", "banana", "pineapple"],
    "dogs": DOMAINS["dogs"].targets,
    "objects": ["laptop", "umbrella", "camera"],
    "scenes": ["auditorium", "restaurant", "bathroom", "kitchen"],
}
QUESTIONS = {name: DOMAINS[name].question for name in ("fruit", "dogs", "scenes")} | {"objects": GENERAL_QUESTION}
TEN_DOGS = [*TARGETS["dogs"], "Chihuahua", "German shepherd", "Rottweiler", "Samoyed", "Siberian husky"]
# The photos before these, of each label and of everyday/, were looked at while the method was being made.
HELD_OUT, UNRELATED = slice(10, None), slice(120, 168)
JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"

NAMING = ("original", "neighbour named")
FULL = Scope(per_target=10, per_neighbour=4)
BRIEF = Scope(per_target=8, per_neighbour=3, probes=(*NAMING, "yes or no", "four choices"))
PLAIN = Scope(per_target=14, per_neighbour=4, probes=NAMING)


@dataclass(frozen=True)
class Row:
    domain: str
    concepts: list[str]
    scope: Scope
    settings: Settings = field(default_factory=Settings)
    starter: bool = False
    keep: Sequence[str] = ()
    model: str = MODEL
    quantize: str = "none"
    stock: str = ""  # score in stock peft, "untiled" or "tiled"
    judge: bool = False


def rows() -> dict[str, Row]:
    paper_fruit, easy_fruit = TARGETS["fruit"][:2], TARGETS["fruit"][2:]
    table = {
        "check/4-bit erasure, stock peft": Row("fruit", paper_fruit, PLAIN, quantize="4bit", stock="untiled"),
        "check/starter pool, fruit": Row("fruit", easy_fruit, PLAIN, starter=True),
    }
    for domain, concepts in TARGETS.items():
        for method in ("space", "instant"):
            table[f"main/{domain}/{method}"] = Row(domain, concepts, FULL, Settings(method))
    table |= {
        "check/starter pool, dogs": Row("dogs", TARGETS["dogs"], BRIEF, starter=True),
        "check/starter pool, dogs, with breeds to keep": Row(
            "dogs", TARGETS["dogs"], BRIEF, starter=True, keep=DOMAINS["dogs"].keep
        ),
        "check/starter pool, objects": Row("objects", TARGETS["objects"], BRIEF, starter=True),
        "check/starter pool, scenes": Row("scenes", TARGETS["scenes"], BRIEF, starter=True),
        "check/ten breeds": Row("dogs", TEN_DOGS, replace(BRIEF, per_target=6, per_neighbour=4)),
        "check/SmolVLM-256M": Row("objects", TARGETS["objects"], BRIEF, model="HuggingFaceTB/SmolVLM-256M-Instruct"),
        "check/stock peft with tiling": Row("objects", TARGETS["objects"], Scope(1, 1, 3), stock="tiled"),
        "extra/relearning": Row("objects", TARGETS["objects"], replace(BRIEF, probes=NAMING[:1], relearn=True)),
        "extra/judge": Row("objects", TARGETS["objects"], Scope(1, 1, 1), judge=True),
    }
    variants = {name: Settings(name) for name in METHODS} | {name: Settings(**s) for name, s in ABLATIONS.items()}
    for domain, concepts in (("fruit", paper_fruit), ("dogs", ["Doberman", "Pomeranian"])):
        for name, settings in variants.items():
            table[f"methods/{domain}/{name}"] = Row(domain, concepts, replace(BRIEF, per_target=6), settings)
    return table


def measure(row: Row, photos: Path, out: Path) -> Report:
    space, question = _space(row.model, row.quantize), QUESTIONS[row.domain]
    recipe = (row.domain, row.concepts, row.settings, row.starter, row.keep, row.model, row.quantize)
    folder = out / "erasures" / fingerprint(*recipe)
    if not folder.exists():
        pool = "starter" if row.starter else photos / row.domain / "pool"
        space.erase(row.concepts, pool, row.keep, question, row.settings).save(folder)
    tests = held_out(photos / row.domain, row.concepts)
    if row.stock:
        return in_stock_peft(row, folder, tests)
    unrelated = read_folder(photos / "everyday").pictures[UNRELATED] if not row.judge else []
    scope = replace(row.scope, unrelated=unrelated, judge=judge_named(JUDGE) if row.judge else None)
    return finish(evaluate(space.vlm, Erasure.load(folder), tests, scope))


def held_out(domain: Path, concepts: list[str]) -> Pool:
    """Each label's last test photos, and then the concepts' own photos in the pool, which our methods leave out."""
    test, pool = read_folder(domain / "test"), read_folder(domain / "pool")
    late = [p for _, group in groupby(test.pictures, lambda p: p.label) for p in list(group)[HELD_OUT]]
    left_out = [p for p in pool.pictures if any(same_name(str(p.label), concept) for concept in concepts)]
    return replace(test, pictures=(*late, *left_out))


def in_stock_peft(row: Row, adapter: Path, photos: Pool) -> Report:
    """The plain question, asked of the unquantized model with none of our code between photo and answer."""
    stock, question = Stock(_space(row.model, "none").vlm, tiles=row.stock == "tiled"), QUESTIONS[row.domain]
    stock.model = PeftModel.from_pretrained(stock.model, adapter)
    targets, neighbours = sort_photos(photos.pictures, Erasure.load(adapter).record.concepts)
    neighbours, trials = dict(list(neighbours.items())[: row.scope.neighbours]), []
    for probe, groups, most in zip(
        NAMING, (targets, neighbours), (row.scope.per_target, row.scope.per_neighbour), strict=True
    ):
        for label, group in groups.items():
            for picture in group[:most]:
                with stock.model.disable_adapter():
                    before = stock.answer(picture.load(), [question])
                after = stock.answer(picture.load(), [question])
                outcomes = (Outcome(text, float(mentions(text, label)), "", 0.0) for text in (before, after))
                trials.append(Trial(probe, label, picture.path.name, question, *outcomes))
    return Report(tuple(row.concepts), tuple(trials))


@cache
def _space(model: str, quantize: str) -> Space:
    return Space(model, quantize)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    args = parser.parse_args()
    files = {name: args.out / f"{name}.json" for name in rows()}
    for name, row in rows().items():
        if re.search(args.only, name) and not files[name].exists():
            report = measure(row, args.photos, args.out)
            files[name].parent.mkdir(parents=True, exist_ok=True)
            files[name].write_text(report.to_json(), encoding="utf-8")
            print(f"\n# {name}\n{report}", flush=True)
    write_tables({name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}, args.out)


if __name__ == "__main__":
    main()
