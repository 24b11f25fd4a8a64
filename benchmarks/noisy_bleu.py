"""Whether cleaning raises BLEU at equal steps, on Multi30k with half of its German damaged.

The kinds of noise are those that Khayrallah and Koehn (2018) found in ParaCrawl, and three more.
Every run has the same vocabulary, and the filters have their default settings.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

from filter_rates import DAMAGE
from harness import (
    CEMAT,
    ROOT,
    data_folder,
    evaluate,
    lines,
    multi30k,
    prepare,
    run,
    train,
    write_lines,
)

FILTERS = [
    *("copy", "wrong_script", "wrong_language", "different_numbers", "truncated", "markup"),
    *("mojibake", "near_duplicate", "misaligned"),
]
SHARES = {
    "clean": 50, "misaligned": 25, "untranslated": 6, "wrong_language": 6, "truncated": 5,
    "markup": 4, "mojibake": 4,
}  # fmt: skip


def noisy_pairs(data: Path) -> list[tuple[str, str, str]]:
    """Return each pair's English, its German, and its kind of noise."""
    en, de, fr = (lines(data / f"multi30k/train.{code}.gz") for code in ("en", "de", "fr"))
    rng, rows = random.Random(1), []
    for n, kind in enumerate(rng.choices(list(SHARES), list(SHARES.values()), k=len(en))):
        others = {"misaligned": rng.choice(de), "untranslated": en[n], "wrong_language": fr[n]}
        text = DAMAGE[kind](de[n]) if kind in DAMAGE else others.get(kind, de[n])
        rows.append((en[n], text, "clean" if text == de[n] else kind))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/noisy-bleu")
    parser.add_argument("--steps", type=int, default=3_000)
    options, data = parser.parse_args(), data_folder("multi30k")
    rows, out, first = noisy_pairs(data), options.out, 0.0
    reuse = {"reuse": str(out.resolve() / "default")}
    for name, pairs, filters in (
        ("default", rows, []),
        ("filtered", rows, FILTERS),
        ("undamaged", [row for row in rows if row[2] == "clean"], []),
    ):
        sides = {"en": [row[0] for row in pairs], "de": [row[1] for row in pairs]}
        files = {c: write_lines(out.resolve() / f"{name}.{c}", side) for c, side in sides.items()}
        vocabulary = {"sentencepiece": 5_000} if name == "default" else reuse
        cleaning = {"filters": filters, "keep_dropped": True}
        prepare([files], "--workers", 1, out=out / name, vocabulary=vocabulary, cleaning=cleaning)
        printed = run(*CEMAT, "shards", "dropped", out / name, "--all", "--json").stdout
        dropped = Counter(pairs[json.loads(row)["line"] - 1][2] for row in printed.splitlines())
        kinds = Counter(kind for *_, kind in pairs)
        print(f"{name} drops:", ", ".join(f"{k} {dropped[k] / n:.1%}" for k, n in kinds.items()))
        flags = "--objective", "at", "--pairs", "en-de", "--max-steps", options.steps
        model = train(out / name, out / f"{name}-run", *flags)
        bleu = evaluate(model, "en-de", multi30k(data, "test_2016_flickr", "de").values())["bleu"]
        first = first or bleu
        print(f"  BLEU {bleu:.1f} ({bleu / first:.2f}×)", flush=True)


if __name__ == "__main__":
    main()
