"""The commands that run a station and go through its records."""

from collections.abc import Callable

from flawspot.cli.options import NewCommand


def add_commands(command: NewCommand) -> None:
    pass


COMMANDS: dict[str, Callable[..., int]] = {}
