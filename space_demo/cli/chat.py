"""space-demo chat."""

import sys
from argparse import Namespace
from pathlib import Path

from space_demo.cli.common import Commands, add_command, erasure_argument, model_options, open_erasure
from space_demo.storage import shown_name


def register(commands: Commands) -> None:
    command = add_command(commands, chat, model_options, erasure_argument)
    photo = command.add_mutually_exclusive_group()
    photo.add_argument("--photo", type=Path, help="default: the example cat")
    photo.add_argument("--no-photo", action="store_true", help="ask in words alone")
    command.add_argument("--message", action="append", help="ask this and exit; repeat it for more turns")


def chat(args: Namespace) -> None:
    """Talk to the original and the erased model about a photo."""
    from space_demo.pool.starter import example_photos

    space, erasure = open_erasure(args)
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
