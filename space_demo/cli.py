"""The space-demo command's options, and how it ends."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from space_demo.commands import chat, erase, evaluate, export, prepare, push, serve, trim
from space_demo.erase.settings import METHODS, Settings
from space_demo.errors import SpaceError
from space_demo.naming.concepts import DOMAINS

SOURCES = "a folder, a zip, hf:OWNER/NAME, starter, groceries or everyday"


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

    def command(run: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if run not in (push, trim):
            sub.add_argument("--model", help="a Hub name or a folder")
            sub.add_argument("--quantize", choices=["4bit", "none"], help="default: 4bit on CUDA, otherwise none")
            sub.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the fastest that works)")
            sub.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], help="default: the device's best")
        if run in (evaluate, chat, export, push):
            sub.add_argument("erasure", metavar="RUN", help="an erasure's folder or zip, or its OWNER/NAME on the Hub")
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
    command(trim)

    sub = command(erase)
    sub.add_argument("concepts", metavar="CONCEPT", nargs="*")
    sub.add_argument("--out", metavar="DIR", type=Path, required=True)
    sub.add_argument("--pool", default="starter", help=SOURCES)
    sub.add_argument("--keep", metavar="CONCEPT", action="append", default=[])
    sub.add_argument(
        "--instead", metavar="NAME", action="append", default=[], help="what to see instead: one for all, or one each"
    )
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
    sub.add_argument("--photos", help="labelled test photos: a folder, a zip, hf:… or groceries:test")
    sub.add_argument("--pool", help="with no --photos: where the erasure's pool is now")
    sub.add_argument(
        "--target", action="append", default=[], metavar="LABEL[=CONCEPT]", help="this label shows the erased concept"
    )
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
    photo = sub.add_mutually_exclusive_group()
    photo.add_argument("--photo", type=Path, help="default: the example cat")
    photo.add_argument("--no-photo", action="store_true", help="ask in words alone, which an erasure leaves as it was")
    sub.add_argument("--message", action="append", help="ask this and exit; repeat it for more turns")

    sub = command(export)
    sub.add_argument("--out", metavar="DIR", type=Path, required=True)
    sub.add_argument("--photos", help="score on these photos first, for the model card")
    sub.add_argument("--gguf", nargs="?", const="f16", choices=["f16", "q8_0"], help="for llama.cpp (default: f16)")

    sub = command(push)
    sub.add_argument("repository", metavar="OWNER/NAME")
    sub.add_argument("--public", action="store_true", help="let anyone see it (default: private)")
    return top
