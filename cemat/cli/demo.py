"""`cemat demo`: the whole job on a generated corpus, by way of the real commands."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.commands import heading, run_command
from cemat.cli.console import results
from cemat.common.errors import CematError, require_extra

_SHOWN = 4
_PRE_TRAINING_STEPS, _FINE_TUNING_STEPS = 400, 600


def demo(
    out: Annotated[Path, typer.Option(help="Where to leave all that it makes.")] = Path(
        "cemat-demo"
    ),
    minutes: Annotated[
        float | None,
        typer.Option(min=0.01, help="Train for this long in all, not for a fixed number of steps."),
    ] = None,
) -> None:
    """Run the whole job on a small generated corpus.

    It takes about 2 minutes, and needs no network.
    """
    require_extra("pipeline")
    require_extra("translate")
    from cemat.demo.corpus import RECIPE, write_corpus

    recipe = out / "recipe.yaml"
    ours = recipe.is_file() and recipe.read_bytes() == RECIPE.encode()
    if not ours and any(out.glob("[!.]*")):
        raise CematError(f"{out} holds files that the demo did not write. Choose another --out.")
    heading("Generating a corpus")
    results.print(
        "The text is generated from a toy grammar of English, German, Spanish and Turkish. "
        "Its scores show that the parts work, not how well real text is translated."
    )
    write_corpus(out)
    shards, pretrained, translator = out / "shards", out / "pretrained", out / "translator"
    source, reference = out / "corpus/test.en", out / "corpus/test.de"
    direction = "-s", "en", "-t", "de"

    def limit(steps: int) -> tuple[str, str]:
        return ("--max-minutes", f"{minutes / 2:g}") if minutes else ("--max-steps", str(steps))

    heading("Preparing aligned shards")
    run_command("cemat", "prepare", recipe, "--out", shards)
    heading("What pre-training sees (input→label marks what must be predicted)")
    run_command("cemat", "shards", "show", shards, "--pair", "en-de", "-n", "2")
    heading("Pre-training with CeMAT")
    run_command(
        "cemat-train",
        shards,
        "--out",
        pretrained,
        "--objective",
        "cemat",
        *limit(_PRE_TRAINING_STEPS),
    )
    heading("Fine-tuning English to German")
    tuning = "--objective", "at", "--init", pretrained, "--pairs", "en-de"
    run_command("cemat-train", shards, "--out", translator, *tuning, *limit(_FINE_TUNING_STEPS))

    heading("Translating sentences that it has not seen")
    lines, wanted = (path.read_text("utf-8").splitlines()[:_SHOWN] for path in (source, reference))
    found = run_command("cemat", "translate", translator, *direction, stdin="\n".join(lines))
    for row in zip(lines, found.splitlines(), wanted, strict=True):
        results.print("source     {}\nmodel      {}\nreference  {}\n".format(*row), soft_wrap=True)
    heading("Scoring the generated test set")
    run_command(
        "cemat", "evaluate", translator, *direction, "--input", source, "--reference", reference
    )
    command = shlex.join(["cemat", "translate", str(translator), *direction])
    results.print(
        f"\nThe recipe, corpus, shards and both models are in {out}. Try:\n"
        f"  echo 'The queen hides a red apple.' | {command}",
        soft_wrap=True,
    )
