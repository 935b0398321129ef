"""space-demo evaluate."""

from argparse import Namespace
from pathlib import Path

from space_demo.cli.common import (
    Commands,
    add_command,
    erasure_argument,
    hosting_of,
    judge_options,
    model_options,
    open_erasure,
    progress_bar,
)
from space_demo.errors import SpaceError
from space_demo.naming.concepts import DOMAINS
from space_demo.storage import write_whole


def register(commands: Commands) -> None:
    command = add_command(commands, evaluate, model_options, erasure_argument, judge_options)
    command.add_argument("--photos", help="labelled test photos: a folder, a zip, hf:… or groceries:test")
    command.add_argument("--pool", help="with no --photos: where the erasure's pool is now")
    command.add_argument(
        "--target", action="append", default=[], metavar="LABEL[=CONCEPT]", help="this label shows the erased concept"
    )
    command.add_argument("--domain", choices=DOMAINS, help="use its question, and only its retained labels")
    command.add_argument("--per-label", type=int, metavar="N", help="at most N photos of each label")
    command.add_argument("--textvqa", type=Path, metavar="FILE", help="TextVQA_0.5.1_val.json, beside train_images/")
    command.add_argument("--textvqa-questions", type=int, metavar="N")
    command.add_argument("--relearn", action="store_true", help="also try to teach the concept back")
    command.add_argument("--json", action="store_true", help="print everything as JSON")
    command.add_argument("--csv", type=Path, metavar="FILE")
    command.add_argument("--html", type=Path, metavar="FILE")
    command.add_argument("--card", action="store_true", help="put the scores in the erasure's model card")


def evaluate(args: Namespace) -> None:
    """Score an erasure beside the original model."""
    from space_demo.saved.card import add_scores
    from space_demo.scoring.evaluation import Scope
    from space_demo.scoring.judge import judge_named
    from space_demo.ui.documents import hand_in

    space, erasure = open_erasure(args)
    if args.card and not Path(args.erasure).is_dir():
        raise SpaceError("--card needs an erasure's folder, and not a zip or a Hub name.")
    hosting = hosting_of(args)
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
    with progress_bar() as watch:
        report = space.evaluate(erasure, args.photos, scope, watch, args.pool)
    print(report.to_json() if args.json else report)
    if args.csv:
        write_whole(args.csv, report.to_csv(), "utf-8-sig")
    if args.html:
        write_whole(args.html, hand_in(erasure, report))
    if args.card:
        add_scores(Path(args.erasure), erasure, report)
