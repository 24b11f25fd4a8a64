"""CPU time of `cemat prepare --workers 1` beside sacremoses and subword-nmt called line by line.

Each file of the Multi30k and WMT samples is read once, so no text is repeated. Ours is timed as
a whole command: start-up, Beam, cleaning and shards included. The baseline is timed on its calls
alone, with the text already in memory and nothing written.
"""

import statistics
import tempfile
import time
from pathlib import Path

from sacremoses import MosesPunctNormalizer, MosesTokenizer
from subword_nmt.apply_bpe import BPE

from common import CEMAT, Corpus, data_folder, lines, multi30k, run, wmt, write_recipe

REPEATS = 3


def all_corpora(data: Path) -> list[Corpus]:
    splits = "train", "val", "test_2016_flickr"
    return [
        *(multi30k(data, split, "de") for split in splits),
        *(
            {code: data / f"multi30k/{split}.{code}.gz" for code in ("cs", "fr")}
            for split in splits
        ),
        *(wmt(data, "train", code) for code in ("de", "cs")),
        *(wmt(data, "dev", code) for code in ("de", "cs", "ro")),
        *({code: data / f"wmt/mono.{code}.gz"} for code in ("en", "de", "cs")),
    ]


def line_by_line(texts: list[tuple[str, list[str]]], codes: Path) -> float:
    with codes.open(encoding="utf-8") as file:
        bpe = BPE(file)
    tools = {code: (MosesPunctNormalizer(code), MosesTokenizer(code)) for code, _ in texts}
    started = time.process_time()
    for code, text in texts:
        normalizer, tokenizer = tools[code]
        for line in text:
            line = normalizer.normalize(line)
            bpe.process_line(tokenizer.tokenize(line, aggressive_dash_splits=True, return_str=True))
    return time.process_time() - started


def main(scratch: Path) -> None:
    corpora = all_corpora(data_folder("multi30k", "wmt"))
    texts = [(code, lines(path)) for corpus in corpora for code, path in corpus.items()]
    learn = write_recipe(scratch / "learn.yaml", corpora, vocabulary={"merges": 32_000})
    run(*CEMAT, "prepare", learn, "--out", scratch / "first")
    recipe = write_recipe(scratch / "given.yaml", corpora, vocabulary={"reuse": "first"})
    print(f"{sum(len(text) for _, text in texts):,} lines, 32,000 merges; CPU seconds")
    ratios = []
    for repeat in range(REPEATS):
        out = scratch / f"shards{repeat}"
        ours = run(*CEMAT, "prepare", recipe, "--out", out, "--workers", 1).cpu_seconds
        theirs = line_by_line(texts, out / "bpe.codes")
        ratios.append(theirs / ours)
        print(f"cemat prepare {ours:5.1f}   line by line {theirs:5.1f}   {ratios[-1]:.1f}×")
    print(f"Median: {statistics.median(ratios):.1f}× less CPU time (the target is 3×)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
