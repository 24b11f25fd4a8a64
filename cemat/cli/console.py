"""What all commands share: results on stdout, all else on stderr, and mistakes as messages."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from cemat.common.errors import CematError, require_extra
from cemat.common.files import DISK_FULL, is_remote
from cemat.common.secrets import without_secrets
from cemat.common.terminal import printable

if TYPE_CHECKING:
    from cemat.trainer.run.folder import RunFolder

# This variable names a pipe that ends when the command which started this one dies.
LIFELINE = "CEMAT_LIFELINE"
ReadAs = Annotated[
    str | None,
    typer.Option(help="A recipe's keys for reading the files, as in 'columns: {en: 2, de: 3}'."),
]


class _Log(Console):
    """A console that prints no URL's secrets."""

    def print(self, *objects: Any, **options: Any) -> None:
        for text in (each for each in objects if isinstance(each, Text)):
            text.plain = without_secrets(text.plain)
        super().print(*without_secrets(objects), **options)


# Markup is off, so `[de]` in a corpus or a path stays text.
results = Console(markup=False, highlight=False, emoji=False)
log = _Log(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def entry_keys(read_as: str | None) -> dict[str, Any]:
    """Parse `--read-as` into the keys of a recipe's entry."""
    from cemat.common.yaml_files import parse_yaml

    text = (read_as or "").strip()
    return dict(parse_yaml([text if text.startswith("{") else f"{{{text}}}"], "--read-as"))


def warn(message: str) -> None:
    """Print a warning on stderr."""
    log.print(Text.assemble(("warning: ", "yellow"), printable(message)))


@contextmanager
def shown_warnings() -> Iterator[None]:
    """Collect the Python warnings raised inside, and print them with `warn` at the end."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        warn(str(warning.message))


@contextmanager
def quiet_unless(is_heard: bool) -> Iterator[None]:
    """Silence both consoles unless `is_heard`, so that only the first rank of a run prints."""
    log.quiet = results.quiet = not is_heard
    try:
        yield
    finally:
        log.quiet = results.quiet = False


def local_only(out: Path) -> Path:
    """Return `out`, unless it is a URL, which would quietly become a local folder such as `gs:`."""
    if out.parts and out.parts[0].endswith(":"):
        url = str(out).replace(":/", ":///" if out.parts[0] == "file:" else "://", 1)
        raise CematError(
            f"{url}: this takes a local path, and no URL. Write to one, and copy that."
        )
    return out


def progress_bar() -> Progress:
    """Make a progress bar that draws on stderr."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns, TimeElapsedColumn(), console=log, refresh_per_second=2, redirect_stdout=False
    )


def make_app(help_text: str | None = None) -> typer.Typer:
    """Make a Typer app with plain help text and plain tracebacks."""
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer, name: str) -> None:
    """Run a Typer app, and report a `CematError` or an `OSError` as a message and exit code 1.

    Output is in UTF-8, whatever the locale.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if lifeline := os.environ.pop(LIFELINE, None):
        threading.Thread(target=_die_at_end_of, args=[int(lifeline)], daemon=True).start()
    try:
        app(prog_name=name)
    except CematError as error:
        _fail(str(error))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        remedy = " Make room on its disk, and run the command again." * (error.errno in DISK_FULL)
        _fail(f"{error.filename}: {cause}.{remedy}" if error.filename else f"{cause}.{remedy}")


def _die_at_end_of(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def _fail(message: str) -> None:
    log.print(Text.assemble(("error: ", "bold red"), printable(message)))
    sys.exit(1)


def open_run(place: str) -> "RunFolder":
    """Open a run by its path, or by its address in a bucket."""
    from cemat.trainer.run.folder import RunFolder

    if not is_remote(place):
        return RunFolder(Path(place))
    require_extra("remote")
    from cemat.trainer.run.bucket import BucketRun

    return BucketRun(place, warn)
