"""Parsing a command line without running it."""

from typer.main import get_command

from asrkit.cli.main import app

COMMAND = get_command(app)


def parsed(arguments, command=COMMAND, parent=None):
    """The values that the command would be called with."""
    context = command.make_context(command.name, list(arguments), parent)
    if hasattr(command, "commands"):
        return parsed(arguments[1:], command.commands[arguments[0]], context)
    return context.params
