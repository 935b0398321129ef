"""space-demo erase."""

import sys
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from space_demo.cli.common import (
    METHODS,
    SOURCES,
    Commands,
    add_command,
    concept_options,
    concepts_of,
    model_options,
    open_space,
    progress_bar,
    settings_of,
    settings_options,
)
from space_demo.erase.settings import Settings
from space_demo.storage import new_folder


def register(commands: Commands) -> None:
    command = add_command(commands, erase, model_options, concept_options)
    command.add_argument("--out", metavar="DIR", type=Path, required=True)
    command.add_argument("--pool", default="starter", help=SOURCES)
    command.add_argument("--method", default=Settings.method, help=METHODS)
    settings_options(command)


def erase(args: Namespace) -> None:
    """Erase concepts, and write a peft adapter."""
    concepts, settings = concepts_of(args), settings_of(args)

    from space_demo.saved.card import model_card

    with new_folder(args.out) as draft, progress_bar() as watch:
        space = open_space(args)
        selection = space.anchors(
            concepts.erase, args.pool, concepts.keep, concepts.question, settings, watch, args.instead
        )
        tqdm.write("\n".join(selection.notes), sys.stderr)
        erasure = space.erase(selection, settings=settings, watch=watch)
        erasure.save(draft, model_card(erasure, place=args.out.resolve()))
    for concept, check in erasure.record.checks.items():
        print(f"{concept}: {check.verdict}. {check.reason}")
    print(f"Wrote {args.out}. Score it with: space-demo evaluate {args.out} --photos DIR")
