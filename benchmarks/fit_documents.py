"""`cemat fit` on two folders of documents, beside `cemat fit` on the true pairs that they hold.

The documents are made of training text, with sentences dropped, joined and added, and are saved as
running text. Both models train at once, each on one core with the configs of the true pairs,
and are scored on dev.
"""

import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cemat import Shards
from harness import CEMAT, ROOT, data_folder, evaluate, lines, run, write_lines
from made_documents import made_documents

JOBS = {
    "sorbian": ("sorbian/{}.{}.gz", "devel", ("de", "hsb")),
    "guarani": ("americasnlp/{}.es-gn.{}.gz", "dev", ("es", "gn")),
}


def running_text(sentences):
    """Yield paragraphs. One ends after five sentences, or after one that lacks a final stop."""
    paragraph = []
    for sentence in sentences:
        paragraph.append(sentence)
        if len(paragraph) == 5 or not sentence.endswith((".", "?", "!")):
            yield from (" ".join(paragraph), "")
            paragraph = []
    yield " ".join(paragraph)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--out", type=Path, default=ROOT / "out/fit-documents")
    parser.add_argument("--minutes", type=float, default=8)
    options = parser.parse_args()
    (pattern, dev, languages), out = JOBS[options.job], options.out / options.job
    data = data_folder(pattern.partition("/")[0])
    text = (map(str.strip, lines(data / pattern.format("train", code))) for code in languages)
    made = made_documents(list(zip(*text, strict=True)), 100)
    inputs = {"pairs": [], "documents": []}
    for side, code in enumerate(languages):
        for number, pair in enumerate(made):
            write_lines(out / code / f"{number}.txt", running_text(pair.sentences[side]))
        true = (
            " ".join(pair.sentences[side][n] for n in numbers[side])
            for pair in made
            for numbers in pair.gold
        )
        inputs["pairs"].append(write_lines(out / f"true.{code}", true))
        inputs["documents"].append(out / code)
    valid = [data / pattern.format(dev, code) for code in languages]
    flags = "-s", languages[0], "-t", languages[1], "--max-minutes", options.minutes
    commands = {}
    for core, (name, files) in enumerate(inputs.items()):
        commands[name] = "taskset", "-c", core, *CEMAT, "fit", *files, *flags, "--out", out / name
        done = run(*commands[name], "--check")
        kept = len(Shards(out / name / "shards").rows("train", "-".join(languages)))
        print(f"{name}: {kept:,} pairs to train on, in {done.cpu_seconds:.0f} CPU s", flush=True)
    for config in (out / "pairs").glob("*.yaml"):
        if not config.name.startswith("recipe"):
            shutil.copy(config, out / "documents")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda command: run(*command), commands.values()))
    chrf = {name: evaluate(out / name, "-".join(languages), valid)["chrf"] for name in inputs}
    print(*(f"{name}: chrF {score:.1f}" for name, score in chrf.items()), sep="\n")
    print(f"documents - pairs: {chrf['documents'] - chrf['pairs']:+.1f} chrF")


if __name__ == "__main__":
    main()
