"""What `cemat prepare` costs with one worker, at one size and at ten times that size."""

import argparse
import tempfile
from pathlib import Path

from harness import data_folder, generate, prepare


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def measure(data: Path, pairs: int, folder: Path) -> float:
    corpus, out = generate(data, pairs, folder, compressed=False), folder / "shards"
    job = prepare([corpus], "--workers", 1, out=out, dictionaries=f"{data}/muse")
    sizes = sum(map(size, corpus.values())), size(out), size(folder / ".shards.cemat-work")
    text, shards, work = (round(total / pairs) for total in sizes)
    print(
        f"{pairs:,} pairs: {job.cpu_seconds:.0f} CPU s, {job.peak_bytes / 1e6:.0f} MB; "
        f"bytes a pair: text {text}, shards {shards}, work {work}"
    )
    return job.cpu_seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200_000, help="a multiple of 100,000")
    pairs, data, seconds = parser.parse_args().pairs, data_folder("wmt", "muse"), []
    for count in (pairs, 10 * pairs):
        with tempfile.TemporaryDirectory() as scratch:
            seconds.append(measure(data, count, Path(scratch)))
    print(f"Ten times the pairs take {seconds[1] / seconds[0]:.1f}x the time.")
