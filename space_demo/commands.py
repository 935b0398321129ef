"""What each command does. Heavy imports wait inside each, so that --help and typing errors are instant."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from space_demo.config import Hosting
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.naming.concepts import DOMAINS, Concepts, parse_names
from space_demo.progress import Progress, finish
from space_demo.storage import shown_name, write_whole

if TYPE_CHECKING:
    from space_demo.api import Space
    from space_demo.saved.erasure import Erasure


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


def trim(args: argparse.Namespace) -> None:
    """Delete cached names and results, and bring the cache under its cap."""
    from space_demo.hosting.upkeep import trim_cache

    print(f"Freed {trim_cache(idle_minutes=0) / 1e6:,.1f} MB.")


def erase(args: argparse.Namespace) -> None:
    """Erase concepts, and write a peft adapter."""
    concepts = _concepts(args)
    settings = Settings(**{setting.name: getattr(args, setting.name) for setting in fields(Settings)})

    from space_demo.saved.card import model_card
    from space_demo.saved.erasure import check_free

    check_free(args.out)
    space = _space(args, _hosting(args).model)
    with _bar() as watch:
        selection = space.anchors(
            concepts.erase, args.pool, concepts.keep, concepts.question, settings, watch, args.instead
        )
        tqdm.write("\n".join(selection.notes), sys.stderr)
        erasure = space.erase(selection, settings=settings, watch=watch)
    erasure.save(args.out, model_card(erasure, place=args.out.resolve()))
    for concept, check in erasure.record.checks.items():
        print(f"{concept}: {check.verdict}. {check.reason}")
    print(f"Wrote {args.out}. Score it with: space-demo evaluate {args.out} --photos DIR")


def evaluate(args: argparse.Namespace) -> None:
    """Score an erasure beside the original model."""
    from space_demo.saved.card import CARD_FILE, model_card
    from space_demo.scoring.evaluation import Scope
    from space_demo.scoring.judge import judge_named
    from space_demo.ui.documents import hand_in

    space, erasure = _open(args)
    if args.card and not Path(args.erasure).is_dir():
        raise SpaceError("--card needs an erasure's folder, and not a zip or a Hub name.")
    hosting = _hosting(args)
    scope = Scope(
        per_target=args.per_label,
        per_neighbour=args.per_label,
        domain=DOMAINS.get(args.domain),
        textvqa=args.textvqa,
        textvqa_questions=args.textvqa_questions,
        judge=judge_named(hosting.judge, hosting.judge_url),
        relearn=args.relearn,
        targets=args.target,
    )
    with _bar() as watch:
        report = space.evaluate(erasure, args.photos, scope, watch, args.pool)
    print(report.to_json() if args.json else report)
    if args.csv:
        write_whole(args.csv, report.to_csv(), "utf-8-sig")
    if args.html:
        write_whole(args.html, hand_in(erasure, report))
    if args.card:
        folder = Path(args.erasure).resolve()
        write_whole(folder / CARD_FILE, model_card(erasure, report, place=folder))


def chat(args: argparse.Namespace) -> None:
    """Talk to the original and the erased model about a photo."""
    from space_demo.pool.starter import example_photos

    space, erasure = _open(args)
    photo = None if args.no_photo else args.photo or example_photos()[0].path
    history: list[tuple[str, str, str]] = []
    if not args.message:
        subject = f"about {shown_name(photo)}" if photo else "anything"
        end = "Ctrl-Z, then Enter" if sys.platform == "win32" else "Ctrl-D"
        print(f"Ask {subject}, a line at a time. End with {end}.", file=sys.stderr)
    for message in filter(None, map(str.strip, args.message or sys.stdin)):
        *_, (before, after) = space.chat(erasure, photo, message, history)
        history.append((message, before, after))
        print(f"original: {before}\nerased:   {after}", flush=True)


def export(args: argparse.Namespace) -> None:
    """Merge an erasure into a 16-bit model, or into GGUF files for llama.cpp."""
    from space_demo.saved.erasure import check_free
    from space_demo.saved.export import export_gguf, export_merged

    check_free(args.out)
    space, erasure = _open(args)
    with _bar() as watch:
        report = space.evaluate(erasure, args.photos, watch=watch) if args.photos else None
    if args.gguf:
        mmproj = export_gguf(erasure, args.out, args.gguf, report, args.model)
        print(f"Wrote {args.out}. The erasure is in {mmproj.name} alone: any other mmproj file undoes it.")
    else:
        export_merged(erasure, args.out, report, args.model)
        print(f"Wrote {args.out}.")


def push(args: argparse.Namespace) -> None:
    """Upload an erasure to the Hugging Face Hub."""
    from space_demo.saved.sharing import push_erasure

    address = push_erasure(args.erasure, args.repository, args.public)
    print(f"Pushed to {address}. Use it with: space-demo chat {args.repository}")


def _concepts(args: argparse.Namespace) -> Concepts:
    """A domain supplies the targets, unless some are named, and adds to what is kept."""
    if not (domain := DOMAINS.get(args.domain)):
        return Concepts.parse(args.concepts, args.keep, args.question, args.instead)
    keep, question = [*domain.keep, *args.keep], args.question or domain.question
    if not args.concepts:
        return Concepts.parse(domain.targets, keep, question)
    return Concepts((), parse_names(keep, "kept_concepts"), question).adding("\n".join(args.concepts))


def _hosting(args: argparse.Namespace) -> Hosting:
    """Flags win over environment variables."""
    return Hosting(**{flag: value for flag in vars(Hosting()) if (value := getattr(args, flag, None))})


def _space(args: argparse.Namespace, model: str) -> "Space":
    from space_demo.api import Space

    hosting = _hosting(args)
    return Space(model, hosting.quantize or None, hosting.retriever, device=hosting.device, dtype=hosting.dtype)


def _open(args: argparse.Namespace) -> tuple["Space", "Erasure"]:
    """An erasure, with the model that it was made for unless --model names a copy of it."""
    from space_demo.saved.export import load_erasure
    from space_demo.saved.sharing import located

    erasure = load_erasure(located(args.erasure))
    return _space(args, args.model or erasure.record.model), erasure


@contextmanager
def _bar() -> Iterator[Any]:
    layout = "{desc} {bar} {n}/{total}, {remaining} left"
    with tqdm(leave=False, bar_format=layout, desc="Loading") as bar:

        def watch(step: Progress) -> None:
            if (step.stage, step.total) != (bar.desc, bar.total):
                bar.desc = step.stage
                bar.reset(step.total)
            bar.update(step.done - bar.n)

        yield watch
