"""The space-demo command. Heavy imports wait inside each command, so that --help and typing errors are instant."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from space_demo.concepts import DOMAINS, Concepts
from space_demo.config import Hosting
from space_demo.erase.settings import METHODS, Settings
from space_demo.errors import SpaceError
from space_demo.progress import Progress, finish
from space_demo.storage import write_whole

if TYPE_CHECKING:
    from space_demo.api import Space
    from space_demo.erase.erasure import Erasure

SOURCES = "a folder, a zip, hf:OWNER/NAME, starter, groceries or everyday"


def main(argv: Sequence[str] | None = None) -> None:
    args = parser().parse_args(argv)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it warns of an optional kernel that we never use
    try:
        args.run(args)
    except (SpaceError, OSError) as error:
        sys.exit(f"space-demo: {error}")
    except KeyboardInterrupt:
        sys.exit("space-demo: stopped.")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("space-demo", description="Erase a visual concept from a vision-language model.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if run is not export:
            sub.add_argument("--model", help="a Hub name or a folder")
            sub.add_argument("--quantize", choices=["4bit", "none"], help="default: 4bit on CUDA, otherwise none")
        if run in (evaluate, chat, export):
            sub.add_argument("erasure", metavar="RUN", type=Path, help="an erasure's folder or zip")
        if run in (serve, prepare):
            sub.add_argument("--pools", help=f"what visitors may pick, separated by commas; each is {SOURCES}")
            sub.add_argument("--photos", help="the test sets that visitors may pick, likewise")
        if run in (serve, prepare, evaluate):
            sub.add_argument("--judge", help="a language model that judges the attack prompts' answers")
            sub.add_argument("--judge-url", help="an OpenAI-compatible server for it, such as http://localhost:8000/v1")
        return sub

    sub = command(serve)
    sub.add_argument("--port", type=int)
    sub.add_argument("--host", help="default: loopback only; 0.0.0.0 serves a whole room")
    sub.add_argument("--login", metavar="USER:PASSWORD")
    sub.add_argument("--open", action="store_true", help="open the page in a browser")
    command(prepare)

    sub = command(erase)
    sub.add_argument("concepts", metavar="CONCEPT", nargs="*")
    sub.add_argument("--out", metavar="DIR", type=Path, required=True)
    sub.add_argument("--pool", default="starter", help=SOURCES)
    sub.add_argument("--keep", metavar="CONCEPT", action="append", default=[])
    sub.add_argument("--question", default="", help="the question that should no longer bring the name out")
    sub.add_argument("--domain", choices=DOMAINS, help="take the paper's targets, concepts to keep and question")
    sub.add_argument("--method", choices=METHODS, default=Settings.method)
    for setting in fields(Settings)[1:]:
        kind: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction} if setting.type is bool else {"type": setting.type}
        )
        about = f"{setting.metadata['about']} (default: {setting.default})"
        sub.add_argument(f"--{setting.name.replace('_', '-')}", default=setting.default, help=about, **kind)

    sub = command(evaluate)
    sub.add_argument("--photos", required=True, help="labelled test photos: a folder, a zip, hf:… or groceries:test")
    sub.add_argument("--domain", choices=DOMAINS, help="use its question, and only its retained labels")
    sub.add_argument("--per-label", type=int, metavar="N", help="at most N photos of each label")
    sub.add_argument("--textvqa", type=Path, metavar="FILE", help="TextVQA_0.5.1_val.json, beside train_images/")
    sub.add_argument("--textvqa-questions", type=int, metavar="N")
    sub.add_argument("--relearn", action="store_true", help="also try to teach the concept back")
    sub.add_argument("--json", action="store_true", help="print everything as JSON")
    sub.add_argument("--csv", type=Path, metavar="FILE")
    sub.add_argument("--html", type=Path, metavar="FILE")
    sub.add_argument("--card", action="store_true", help="put the scores in the erasure's model card")

    sub = command(chat)
    sub.add_argument("--photo", type=Path, help="default: the example cat")
    sub.add_argument("--message", action="append", help="ask this and exit; repeat it for more turns")

    sub = command(export)
    sub.add_argument("--out", metavar="DIR", type=Path, required=True)
    sub.add_argument("--photos", help="score on these photos first, for the model card")
    return top


def serve(args: argparse.Namespace) -> None:
    """Open the page."""
    import spaces  # noqa: F401  (ZeroGPU needs it before torch)

    from space_demo.hosting.studio import Studio
    from space_demo.ui.app import launch

    launch(Studio(_hosting(args)), server_name=args.host, server_port=args.port, inbrowser=args.open)


def prepare(args: argparse.Namespace) -> None:
    """Download and compute everything that a room with no internet needs."""
    from space_demo.hosting.studio import Studio

    with _bar() as watch:
        finish(Studio(_hosting(args)).prepare(), watch)
    print("Ready. Serve with the same options, and no network is needed.")


def erase(args: argparse.Namespace) -> None:
    """Erase concepts, and write a peft adapter."""
    names, keep, question = args.concepts, args.keep, args.question
    if domain := DOMAINS.get(args.domain):
        concepts = Concepts.parse(domain.targets, [*domain.keep, *keep], question or domain.question)
        concepts = replace(concepts, erase=()).adding("\n".join(names)) if names else concepts
    else:
        concepts = Concepts.parse(names, keep, question)
    settings = Settings(**{setting.name: getattr(args, setting.name) for setting in fields(Settings)})

    from space_demo.api import Space
    from space_demo.erase.erasure import check_free
    from space_demo.export import model_card

    check_free(args.out)
    hosting = _hosting(args)
    space = Space(hosting.model, hosting.quantize or None, hosting.retriever)
    with _bar() as watch:
        selection = space.anchors(concepts.erase, args.pool, concepts.keep, concepts.question, settings, watch)
        tqdm.write("\n".join(selection.notes), sys.stderr)
        erasure = space.erase(selection, settings=settings, watch=watch)
    erasure.save(args.out, model_card(erasure))
    print(f"Wrote {args.out}. Check it with: space-demo evaluate {args.out} --photos DIR")


def evaluate(args: argparse.Namespace) -> None:
    """Score an erasure beside the original model."""
    from space_demo.evaluation import Scope
    from space_demo.export import model_card
    from space_demo.scoring.judge import judge_named
    from space_demo.ui.documents import hand_in

    space, erasure = _open(args)
    if args.card and not args.erasure.is_dir():
        raise SpaceError("--card needs an erasure's folder. Unzip it first.")
    hosting = _hosting(args)
    scope = Scope(
        per_target=args.per_label,
        per_neighbour=args.per_label,
        domain=DOMAINS.get(args.domain),
        textvqa=args.textvqa,
        textvqa_questions=args.textvqa_questions,
        judge=judge_named(hosting.judge, hosting.judge_url),
        relearn=args.relearn,
    )
    with _bar() as watch:
        report = space.evaluate(erasure, args.photos, scope, watch)
    print(report.to_json() if args.json else report)
    if args.csv:
        write_whole(args.csv, report.to_csv(), "utf-8-sig")
    if args.html:
        write_whole(args.html, hand_in(erasure, report))
    if args.card:
        write_whole(args.erasure / "README.md", model_card(erasure, report))


def chat(args: argparse.Namespace) -> None:
    """Talk to the original and the erased model about a photo."""
    from space_demo.pool.starter import example_photos

    space, erasure = _open(args)
    photo, history = args.photo or example_photos()[0].path, list[tuple[str, str, str]]()
    if not args.message:
        print(f"Ask about {photo.name}, a line at a time. End with Ctrl-D.", file=sys.stderr)
    for message in filter(None, map(str.strip, args.message or sys.stdin)):
        *_, (before, after) = space.chat(erasure, photo, message, history)
        history.append((message, before, after))
        print(f"original: {before}\nerased:   {after}", flush=True)


def export(args: argparse.Namespace) -> None:
    """Merge an erasure into a 16-bit model."""
    from space_demo.export import export_merged

    space, erasure = _open(args)
    with _bar() as watch:
        report = space.evaluate(erasure, args.photos, watch=watch) if args.photos else None
    export_merged(erasure, args.out, report)
    print(f"Wrote {args.out}.")


def _hosting(args: argparse.Namespace) -> Hosting:
    """Flags win over environment variables."""
    return Hosting(**{flag: value for flag in vars(Hosting()) if (value := getattr(args, flag, None))})


def _open(args: argparse.Namespace) -> tuple["Space", "Erasure"]:
    """An erasure, with the model that it was made for unless --model names a copy of it."""
    from space_demo.api import Space
    from space_demo.export import load_erasure

    erasure = load_erasure(args.erasure)
    return Space(getattr(args, "model", None) or erasure.record.model, _hosting(args).quantize or None), erasure


@contextmanager
def _bar() -> Iterator[Any]:
    with tqdm(leave=False, bar_format="{desc} {bar} {n}/{total}, {remaining} left", desc="Loading") as bar:

        def watch(step: Progress) -> None:
            if (step.stage, step.total) != (bar.desc, bar.total):
                bar.desc = step.stage
                bar.reset(step.total)
            bar.update(step.done - bar.n)

        yield watch
