"""The space-demo command. Each module here declares its commands' options, beside their work.

Heavy imports wait inside each command, so that --help and typing errors are instant.
"""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence

from space_demo.cli import chat, compare, erase, evaluate, export, push, serve, trim
from space_demo.errors import SpaceError

MODULES = (serve, erase, evaluate, compare, chat, export, push, trim)  # in the order of --help


def main(argv: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe or a file a code page that lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = parser().parse_args(argv)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it warns of an optional kernel that we never use
    logging.getLogger("space_demo.api").setLevel(logging.ERROR)  # its warnings are among the notes that we print
    try:
        args.run(args)
    except (SpaceError, OSError) as error:
        sys.exit(f"space-demo: {error}")
    except KeyboardInterrupt:
        sys.exit("space-demo: stopped.")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("space-demo", description="Erase a visual concept from a vision-language model.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for module in MODULES:
        module.register(commands)
    return top
