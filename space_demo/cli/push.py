"""space-demo push."""

from argparse import Namespace

from space_demo.cli.common import Commands, add_command, erasure_argument


def register(commands: Commands) -> None:
    command = add_command(commands, push, erasure_argument)
    command.add_argument("repository", metavar="OWNER/NAME")
    command.add_argument("--public", action="store_true", help="let anyone see it (default: private)")
    command.add_argument("--replace", action="store_true", help="replace another erasure in that repository")


def push(args: Namespace) -> None:
    """Upload an erasure to the Hugging Face Hub."""
    from space_demo.saved.sharing import push_erasure

    address = push_erasure(args.erasure, args.repository, args.public, args.replace)
    print(f"Pushed to {address}. Use it with: space-demo chat {args.repository}")
