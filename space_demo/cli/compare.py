"""space-demo compare."""

import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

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
from space_demo.erase.settings import ABLATIONS, Settings
from space_demo.errors import SpaceError
from space_demo.naming.concepts import DOMAINS
from space_demo.naming.matching import spelling

GROCERIES = "groceries"


def register(commands: Commands) -> None:
    command = add_command(commands, compare, model_options, concept_options)
    command.add_argument("--out", metavar="DIR", type=Path, required=True, help="a run that was stopped resumes here")
    command.add_argument("--pool", default=GROCERIES, help=f"{SOURCES} (default: {GROCERIES})")
    command.add_argument("--photos", default=f"{GROCERIES}:test", help="labelled test photos (default: %(default)s)")
    command.add_argument(
        "--target", action="append", default=[], metavar="LABEL[=CONCEPT]", help="this label shows the erased concept"
    )
    command.add_argument("--per-label", type=int, metavar="N", help="at most N photos of each label")
    command.add_argument("--methods", action="append", default=[], help=f"all, or some of: {METHODS}")
    command.add_argument("--ablations", action="append", default=[], help=f"all, or some of: {', '.join(ABLATIONS)}")
    command.add_argument("--vary", action="append", default=[], metavar="SETTING=A,B", help="as in epsilon=0.01,0.1")
    command.add_argument("--seeds", type=int, default=1, metavar="N", help="how many seeds to pool in each row")
    command.add_argument("--in-turn", action="store_true", help="erase each concept alone (default: all together)")
    settings_options(command)


def compare(args: Namespace) -> None:
    """Make the paper's table, over methods, ablations, a setting's values and seeds."""
    if not args.concepts and not args.domain:
        args.domain = "fruit"
    concepts, settings = concepts_of(args), settings_of(args)
    vary: dict[str, list[Any]] = {}
    for name, values in map(_values, args.vary):
        vary.setdefault(name, []).extend(values)
    if args.per_label is not None and args.per_label < 1:
        raise SpaceError("--per-label must be 1 or more.")

    from space_demo.erase.methods import METHODS as known_methods
    from space_demo.scoring import comparing
    from space_demo.scoring.evaluation import Scope

    methods, ablations = _chosen(args.methods, known_methods), _chosen(args.ablations, ABLATIONS)
    plan = comparing.Plan(methods, ablations, vary, args.seeds, args.in_turn, settings)
    scope = Scope(
        per_target=args.per_label or comparing.PER_TARGET,
        per_neighbour=args.per_label or comparing.PER_NEIGHBOUR,
        domain=None if args.question else DOMAINS.get(args.domain),
        targets=args.target,
    )
    with progress_bar() as watch:
        comparison = comparing.compare(open_space(args), concepts, args.out, plan, args.pool, args.photos, scope, watch)
    print(f"{comparison}\nWrote table.txt, table.csv and plot.svg in {args.out}.")


def _chosen(lists: Iterable[str], known: Iterable[str]) -> list[str]:
    """Names however they are spelled: "no-l-orth" is "no L_orth"."""
    usual = {spelling(name): name for name in known}
    typed = [name for text in lists for name in _items(text)]
    return list(usual.values()) if "all" in map(spelling, typed) else [usual.get(spelling(n), n) for n in typed]


def _values(typed: str) -> tuple[str, list[Any]]:
    name, _, text = typed.partition("=")
    setting = next((setting for setting in fields(Settings) if spelling(setting.name) == spelling(name)), None)
    if not setting or not _items(text):
        names = ", ".join(setting.name for setting in fields(Settings)[1:])
        raise SpaceError(f"--vary takes a setting and its values, as in epsilon=0.01,0.1. The settings are: {names}.")
    kind: Any = setting.type
    try:
        return setting.name, [TypeAdapter(kind).validate_python(value) for value in _items(text)]
    except ValidationError as error:
        raise SpaceError(f"“{error.errors()[0]['input']}” is no value for the setting “{setting.name}”.") from error


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]
