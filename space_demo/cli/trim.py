"""space-demo trim."""

from argparse import Namespace

from space_demo.cli.common import Commands, add_command


def register(commands: Commands) -> None:
    add_command(commands, trim)


def trim(args: Namespace) -> None:
    """Delete cached names and results, and bring the cache under its cap."""
    from space_demo.hosting.upkeep import trim_cache

    print(f"Freed {trim_cache(idle_minutes=0) / 1e6:,.1f} MB.")
