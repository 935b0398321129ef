"""space-demo trim."""

from argparse import Namespace

from space_demo.cli.common import Commands, add_command


def register(commands: Commands) -> None:
    add_command(commands, trim)


def trim(args: Namespace) -> None:
    """Delete cached names and results, and bring the cache under its cap."""
    from space_demo.hosting.upkeep import expire_visitors, trim_cache

    freed = expire_visitors() + trim_cache(idle_minutes=0)
    print(f"Freed {freed / 1e6:,.1f} MB.")
