"""A short `cemat fit` on the demo's generated text. It fails unless the model has learned.

python benchmarks/small_fit.py [--device cuda] [--minutes 1.5]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from cemat.demo.corpus import write_corpus
from harness import CEMAT, run

# The text follows a toy grammar, so one core of a CPU gets near 100 in a minute.
LEAST_CHRF = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=1.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(Path(folder))
        text, out = Path(folder, "corpus"), Path(folder, "fit")
        files = text / "train.en-de.en", text / "train.en-de.de"
        flags = "--max-minutes", options.minutes, "--device", options.device, "--workers", 1
        done = run(*CEMAT, "fit", *files, "-s", "en", "-t", "de", "--out", out, *flags)
        chrf = json.loads((out / "scores.json").read_text())["valid"]["en-de"]["chrf"]
    print(done.stdout[done.stdout.index("== The plan") : done.stdout.index("== Training")].strip())
    minutes = done.seconds / 60
    print(f"fit on {options.device}: chrF {chrf:.1f} in {minutes:.2f} of {options.minutes} minutes")
    if chrf < LEAST_CHRF:
        sys.exit(f"The model has not learned: its chrF should be over {LEAST_CHRF}.")


if __name__ == "__main__":
    main()
