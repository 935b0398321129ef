"""space-demo serve and space-demo prepare."""

import gc
from argparse import ArgumentParser, Namespace

from space_demo.cli.common import SOURCES, Commands, add_command, hosting_of, judge_options, model_options, progress_bar
from space_demo.hosting.zero_gpu import on_zero_gpu
from space_demo.progress import finish


def register(commands: Commands) -> None:
    command = add_command(commands, serve, model_options, _offer_options, judge_options)
    command.add_argument("--port", type=int)
    command.add_argument("--host", help="default: loopback only; 0.0.0.0 serves a whole room")
    command.add_argument("--login", metavar="USER:PASSWORD")
    command.add_argument("--open", action="store_true", help="open the page in a browser")
    command.add_argument("--share", action="store_true", help="also serve it at a public link, through Gradio's tunnel")
    add_command(commands, prepare, model_options, _offer_options, judge_options)


def serve(args: Namespace) -> None:
    """Open the page."""
    if on_zero_gpu():
        import spaces  # noqa: F401  (a Space supplies it, and ZeroGPU needs it before torch)

    gc.disable()  # imports make a million objects that all stay, and sifting them takes a tenth of their time
    from space_demo.hosting.service import Service
    from space_demo.ui.app import launch

    gc.freeze()
    gc.enable()
    launch(
        Service(hosting_of(args)), server_name=args.host, server_port=args.port, inbrowser=args.open, share=args.share
    )


def prepare(args: Namespace) -> None:
    """Download and compute everything that a room with no internet needs."""
    from space_demo.hosting.service import Service

    with progress_bar() as watch:
        finish(Service(hosting_of(args)).prepare(), watch)
    print("Ready. Serve with the same options, and no network is needed.")


def _offer_options(command: ArgumentParser) -> None:
    command.add_argument("--pools", help=f"what visitors may pick, separated by commas; each is {SOURCES}")
    command.add_argument("--photos", help="the test sets that visitors may pick, likewise")
