"""The trainer on Arrow files beside tars, local and by URL: size, loading alone, and training.

The URL is a server on loopback, and each of its rounds begins with an empty cache.
"""

import http.server
import json
import os
import statistics
import tempfile
import threading
import time
from functools import partial
from itertools import islice
from pathlib import Path

from cemat.shards.remote import load_shards
from cemat.trainer.data.loader import DataConfig, Loader, Position
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import select_streams
from harness import CEMAT, CEMAT_TRAIN, data_folder, multi30k_recipe, run

ROUNDS, BATCHES, STEPS = 7, 700, 40


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def rows_per_second(place: str) -> float:
    shards = load_shards(place)
    streams = select_streams(shards, "train", (), bilingual=True, monolingual=True)
    loader = Loader(shards, streams, DataConfig(), 1, Reader(lexicon=shards.lexicon))
    started = time.perf_counter()
    rows = sum(len(batch) for batch, _ in islice(loader.batches(Position()), BATCHES))
    return rows / (time.perf_counter() - started)


def tokens_per_second(place: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        run(*CEMAT_TRAIN, place, "--out", out, "--objective", "cemat", "--max-steps", STEPS)
        last = Path(out, "metrics.jsonl").read_text().splitlines()[-1]
    return float(json.loads(last)["tokens_per_second"])


def compare(scratch: Path, url: str) -> None:
    run(*CEMAT, "prepare", multi30k_recipe(scratch / "recipe.yaml"), "--out", scratch / "arrow")
    for sample in ("block", "pair"):
        flags = "--format", "webdataset", "--sample", sample, "--out", scratch / sample
        run(*CEMAT, "shards", "export", scratch / "arrow", *flags)
    rows = sum(corpus.kept for corpus in load_shards(scratch / "arrow").corpora("train"))
    for name in ("arrow", "block", "pair"):
        size = sum(path.stat().st_size for path in scratch.glob(f"{name}/train/*/*"))
        print(f"{name}: {size / rows:,.0f} bytes a pair")
    places = {name: str(scratch / name) for name in ("arrow", "block", "pair")}
    places["block by URL"] = f"{url}/block"
    for measure, rounds in ((rows_per_second, ROUNDS), (tokens_per_second, 3)):
        speeds: dict[str, list[float]] = {name: [] for name in places}
        for _ in range(rounds):
            os.environ["CEMAT_CACHE"] = tempfile.mkdtemp(dir=scratch)
            for name, place in places.items():
                speeds[name].append(measure(place))
        print(f"\n{measure.__name__}, and the median ratio to Arrow's in {rounds} rounds")
        for name, own in speeds.items():
            ratio = statistics.median(a / b for a, b in zip(own, speeds["arrow"], strict=True))
            print(f"{name:13} {statistics.median(own):8,.0f}  {ratio:.2f}×", flush=True)


if __name__ == "__main__":
    data_folder("multi30k", "muse")
    with tempfile.TemporaryDirectory() as folder:
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        compare(Path(folder), f"http://127.0.0.1:{server.server_port}")
