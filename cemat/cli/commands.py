"""Running the ordinary commands one after another, as `cemat demo` and `cemat fit` do."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import typer
from rich.text import Text

from cemat.cli.console import log, results
from cemat.common.terminal import printable

_MODULES = {"cemat": "cemat", "cemat-train": "cemat.cli.train"}


def heading(title: str) -> None:
    """Print the title of the next step."""
    results.print(Text(f"\n== {title}", "bold"))


def run_command(program: str, *arguments: str | Path, stdin: str | None = None) -> str:
    """Show a command and run it. Its output is returned if it is given `stdin`, else shown.

    If it fails or is stopped, so is this process, once the command has saved its work.
    """
    words = list(map(str, arguments))
    log.print(Text(printable(f"$ {shlex.join([program, *words])}"), "cyan"))
    pipe = None if stdin is None else subprocess.PIPE
    command = [sys.executable, "-P", "-m", _MODULES[program], *words]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as child:
        # A terminal sends Ctrl-C to the child as well.
        interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        terminate = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        try:
            output, _ = child.communicate(stdin)
        finally:
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
    if child.returncode:
        raise typer.Exit(child.returncode if child.returncode > 0 else 128 - child.returncode)
    return output or ""
