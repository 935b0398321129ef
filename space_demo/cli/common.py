"""Options that several commands take, what they open, and the progress bar."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace, _SubParsersAction
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from space_demo.config import Hosting
from space_demo.erase.settings import Settings
from space_demo.naming.concepts import DOMAINS, Concepts, parse_names
from space_demo.naming.typed import rejoined
from space_demo.progress import Progress

if TYPE_CHECKING:
    from space_demo.api import Space
    from space_demo.saved.erasure import Erasure

type Commands = _SubParsersAction[ArgumentParser]

METHODS = "instant, paper, space, or a baseline: prompt, ban, ga, graddiff, npo, siu, ispf"
SOURCES = "a folder, a zip, hf:OWNER/NAME, starter, groceries or everyday"


def add_command(
    commands: Commands, run: Callable[[Namespace], None], *shared_options: Callable[[ArgumentParser], None]
) -> ArgumentParser:
    """A command has the name of its function, whose docstring is its help."""
    command = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    command.set_defaults(run=run)
    for add_options in shared_options:
        add_options(command)
    return command


def model_options(command: ArgumentParser) -> None:
    command.add_argument("--model", help="a Hub name or a folder")
    command.add_argument("--quantize", choices=["4bit", "none"], help="default: 4bit on CUDA, otherwise none")
    command.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the fastest that works)")
    command.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], help="default: the device's best")


def erasure_argument(command: ArgumentParser) -> None:
    command.add_argument("erasure", metavar="RUN", help="an erasure's folder or zip, or its OWNER/NAME on the Hub")


def judge_options(command: ArgumentParser) -> None:
    command.add_argument("--judge", help="a language model that judges the attack prompts' answers")
    command.add_argument("--judge-url", help="an OpenAI-compatible server for it, such as http://localhost:8000/v1")


def concept_options(command: ArgumentParser) -> None:
    command.add_argument("concepts", metavar="CONCEPT", nargs="*")
    command.add_argument("--keep", metavar="CONCEPT", action="append", default=[])
    command.add_argument(
        "--instead", metavar="NAME", action="append", default=[], help="what to see instead: one for all, or one each"
    )
    command.add_argument("--question", default="", help="the question that should no longer bring the name out")
    command.add_argument("--domain", choices=DOMAINS, help="take the paper's targets, concepts to keep and question")


def settings_options(command: ArgumentParser) -> None:
    """An option for each setting but the method."""
    for setting in fields(Settings)[1:]:
        kind: dict[str, Any] = {"action": BooleanOptionalAction} if setting.type is bool else {"type": setting.type}
        about = f"{setting.metadata['about']} (default: {setting.default})"
        command.add_argument(f"--{setting.name.replace('_', '-')}", default=setting.default, help=about, **kind)


def concepts_of(args: Namespace) -> Concepts:
    """A domain supplies the targets, unless some are named, and adds to what is kept."""
    typed = rejoined(args.concepts)
    if not (domain := DOMAINS.get(args.domain)):
        return Concepts.parse(typed, args.keep, args.question, args.instead)
    keep, question = [*domain.keep, *args.keep], args.question or domain.question
    if not typed:
        return Concepts.parse(domain.targets, keep, question)
    return Concepts((), parse_names(keep, "kept_concepts"), question).adding(typed)


def settings_of(args: Namespace) -> Settings:
    names = [setting.name for setting in fields(Settings)]
    return Settings(**{name: getattr(args, name) for name in names if name in args})


def hosting_of(args: Namespace) -> Hosting:
    """Flags win over environment variables."""
    return Hosting(**{flag: value for flag in Hosting.model_fields if (value := getattr(args, flag, None))})


def open_space(args: Namespace, model: str | None = None) -> "Space":
    from space_demo.api import Space

    hosting = hosting_of(args)
    return Space(
        model or hosting.model, hosting.quantize or None, hosting.retriever, device=hosting.device, dtype=hosting.dtype
    )


def open_erasure(args: Namespace) -> tuple["Space", "Erasure"]:
    """An erasure, with the model that it was made for unless --model names a copy of it."""
    from space_demo.saved.export import load_erasure
    from space_demo.saved.sharing import located

    erasure = load_erasure(located(args.erasure))
    return open_space(args, args.model or erasure.record.model), erasure


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    layout = "{desc} {bar} {n}/{total}, {remaining} left"
    with tqdm(leave=False, bar_format=layout, desc="Loading") as bar:

        def watch(step: Progress) -> None:
            if (step.stage, step.total) != (bar.desc, bar.total):
                bar.desc = step.stage
                bar.reset(step.total)
            bar.update(step.done - bar.n)

        yield watch
