"""--show-completion and --install-completion. The scripts are click's."""

import os
from functools import partial
from pathlib import Path

import click
lazy from click.shell_completion import get_completion_class

_START_ZSH_COMPLETION = "(( $+functions[compdef] )) || { autoload -Uz compinit; compinit; }"
# Under the home directory: the script, and the start-up file that must load it, with the line that does.
# zsh could autoload the script instead, but then ignores the second Tab of each session.
_PLACES = {
    "bash": (".bash_completions/asrkit.sh", (".bashrc", "source ~/.bash_completions/asrkit.sh")),
    "zsh": (".zfunc/_asrkit", (".zshrc", f"{_START_ZSH_COMPLETION}; source ~/.zfunc/_asrkit")),
    "fish": (".config/fish/completions/asrkit.fish", None),
}


def _script(command: click.Command, shell: str) -> str:
    completion = get_completion_class(shell)
    assert completion
    return completion(command, {}, "asrkit", "_ASRKIT_COMPLETE").source()


def _show(context: click.Context, parameter: click.Parameter, shell: str | None) -> None:
    if shell and not context.resilient_parsing:
        click.echo(_script(context.command, shell))
        context.exit()


def _install(context: click.Context, parameter: click.Parameter, shell: str | None) -> None:
    if not shell or context.resilient_parsing:
        return
    place, loading = _PLACES[shell]
    (script := Path.home() / place).parent.mkdir(parents=True, exist_ok=True)
    script.write_text(_script(context.command, shell), encoding="utf-8")
    click.echo(f"Wrote {script}")
    if loading:
        start_up, line = Path.home() / loading[0], loading[1].encode()
        if not (start_up.exists() and line in start_up.read_bytes().splitlines()):
            with start_up.open("ab") as file:
                file.write(b"\n%b\n" % line)
            click.echo(f"Added a line to {start_up}")
    click.echo("Completion starts with the next shell.")
    context.exit()


_for_shell = partial(
    click.option,
    type=click.Choice(_PLACES),
    is_flag=False,
    flag_value=Path(os.environ.get("SHELL") or "bash").name,
    expose_value=False,
)
install = _for_shell("--install-completion", callback=_install, help="Set up Tab completion, by default for $SHELL.")
show = _for_shell("--show-completion", callback=_show, help="Print the script that it would install.")
