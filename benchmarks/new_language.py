"""Greek from NTREX, added to a model that knows only Multi30k's Latin letters.

    python benchmarks/new_language.py [FOLDER]    # by default, that of nat_quality.py

Of the 1,500 lines, 500 are pairs with English, 800 are Greek alone, and 200 are scored.
"""

import sys
import tempfile
from pathlib import Path

from cemat import Translator
from harness import (
    CEMAT,
    ROOT,
    data_folder,
    evaluate,
    lines,
    multi30k,
    run,
    train,
    write_lines,
    write_recipe,
)

STEPS = 400


def main() -> None:
    data = data_folder("ntrex", "multi30k")
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "out/nat-quality"
    text = {code: lines(data / f"ntrex/newstest2019.{code}.gz") for code in ("en", "el")}
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        pairs, alone, test = (
            {code: write_lines(out / f"{rows.stop}.{code}", text[code][rows]) for code in codes}
            for rows, codes in (
                (slice(500), text),
                (slice(500, 1_300), ["el"]),
                (slice(1_300, None), text),
            )
        )
        adding = "-l", "el", "--text", pairs["el"], "--text", alone["el"], "--merges", 1_000
        for model in ("pretrained", "scratch"):
            report = run(*CEMAT, "extend", folder / model, *adding, "--out", out / model).stdout
        print(report, end="")
        print(
            "On the scored lines:",
            run(
                *CEMAT, "extend", out / model, "-l", "el", "--text", test["el"]
            ).stdout.removeprefix("Before: "),
            end="",
        )
        old = lines(multi30k(data, "val", "de")["en"])
        before, after = (
            Translator(at / "scratch").candidates(old, "en", "de") for at in (folder, out)
        )
        same = sum(a == b for a, b in zip(before, after, strict=True))
        print(f"en-de translations and scores unchanged: {same} of {len(old)}")

        start, shards = out / "pretrained", out / "shards"
        recipe = write_recipe(out / "recipe.yaml", [pairs, alone], vocabulary={"reuse": str(start)})
        run(*CEMAT, "prepare", recipe, "--out", shards)
        budget = (
            "--max-steps",
            STEPS,
            "--config",
            write_lines(out / "c.yaml", ["model: {dropout: 0.1}"]),
        )
        further = train(shards, out / "further", "--objective", "cemat", "--init", start, *budget)
        for label, init in (
            ("none", ()),
            ("extended", ("--init", start)),
            ("continued", ("--init", further)),
        ):
            model = train(
                shards,
                out / f"start-{label}",
                "--objective",
                "at",
                "--pairs",
                "en-el",
                *budget,
                *init,
            )
            perplexity = Translator(model).perplexity(*(text[c][1_300:] for c in text), "en", "el")
            chrf = evaluate(model, "en-el", test.values())["chrf"]
            print(f"  perplexity {perplexity:.0f}, chrF {chrf:.1f}")


if __name__ == "__main__":
    main()
