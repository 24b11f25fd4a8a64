"""Running the ordinary commands one after another, as `cemat demo` and `cemat fit` do."""

import os
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import typer
from rich.text import Text

from cemat.cli.console import LIFELINE, log, results
from cemat.common.terminal import printable

_MODULES = {"cemat": "cemat", "cemat-train": "cemat.cli.train"}


def heading(title: str) -> None:
    """Print the title of the next step."""
    results.print(Text(f"\n== {title}", "bold"))


def run_command(program: str, *arguments: str | Path, stdin: str | None = None) -> str:
    """Show a command and run it. Its output is returned if it is given `stdin`, else shown.

    If it fails or is stopped, so is this process, once the command has saved its work.
    If this process dies, so does the command.
    """
    words = list(map(str, arguments))
    log.print(Text(printable(f"$ {shlex.join([program, *words])}"), "cyan"))
    pipe = None if stdin is None else subprocess.PIPE
    command = [sys.executable, "-P", "-m", _MODULES[program], *words]
    received, (watched, held) = list[int](), os.pipe()
    start = partial(subprocess.Popen, command, stdin=pipe, stdout=pipe, encoding="utf-8")
    variables = os.environ | {LIFELINE: str(watched)}
    with open(watched), open(held, "w"), start(pass_fds=[watched], env=variables) as child:

        def stop(number: int, _frame: object) -> None:
            # A terminal sends Ctrl-C to the child as well, which takes a second one for haste.
            received.append(number)
            child.terminate()

        handlers = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            output, _ = child.communicate(stdin)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    if code := -received[0] if received else child.returncode:
        raise typer.Exit(code if code > 0 else 128 - code)
    return output or ""
