"""space-demo erase."""

import sys
from argparse import BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from space_demo.cli.common import SOURCES, Commands, add_command, model_options, open_space, progress_bar
from space_demo.erase.settings import METHODS, Settings
from space_demo.naming.concepts import DOMAINS, Concepts, parse_names


def register(commands: Commands) -> None:
    command = add_command(commands, erase, model_options)
    command.add_argument("concepts", metavar="CONCEPT", nargs="*")
    command.add_argument("--out", metavar="DIR", type=Path, required=True)
    command.add_argument("--pool", default="starter", help=SOURCES)
    command.add_argument("--keep", metavar="CONCEPT", action="append", default=[])
    command.add_argument(
        "--instead", metavar="NAME", action="append", default=[], help="what to see instead: one for all, or one each"
    )
    command.add_argument("--question", default="", help="the question that should no longer bring the name out")
    command.add_argument("--domain", choices=DOMAINS, help="take the paper's targets, concepts to keep and question")
    command.add_argument("--method", choices=METHODS, default=Settings.method)
    for setting in fields(Settings)[1:]:
        kind: dict[str, Any] = {"action": BooleanOptionalAction} if setting.type is bool else {"type": setting.type}
        about = f"{setting.metadata['about']} (default: {setting.default})"
        command.add_argument(f"--{setting.name.replace('_', '-')}", default=setting.default, help=about, **kind)


def erase(args: Namespace) -> None:
    """Erase concepts, and write a peft adapter."""
    concepts = _concepts(args)
    settings = Settings(**{setting.name: getattr(args, setting.name) for setting in fields(Settings)})

    from space_demo.saved.card import model_card
    from space_demo.saved.erasure import check_free

    check_free(args.out)
    space = open_space(args)
    with progress_bar() as watch:
        selection = space.anchors(
            concepts.erase, args.pool, concepts.keep, concepts.question, settings, watch, args.instead
        )
        tqdm.write("\n".join(selection.notes), sys.stderr)
        erasure = space.erase(selection, settings=settings, watch=watch)
    erasure.save(args.out, model_card(erasure, place=args.out.resolve()))
    for concept, check in erasure.record.checks.items():
        print(f"{concept}: {check.verdict}. {check.reason}")
    print(f"Wrote {args.out}. Score it with: space-demo evaluate {args.out} --photos DIR")


def _concepts(args: Namespace) -> Concepts:
    """A domain supplies the targets, unless some are named, and adds to what is kept."""
    typed = "\n".join(args.concepts)  # one text, since an unquoted "except" arrives apart from what it joins
    if not (domain := DOMAINS.get(args.domain)):
        return Concepts.parse(typed, args.keep, args.question, args.instead)
    keep, question = [*domain.keep, *args.keep], args.question or domain.question
    if not typed:
        return Concepts.parse(domain.targets, keep, question)
    return Concepts((), parse_names(keep, "kept_concepts"), question).adding(typed)
