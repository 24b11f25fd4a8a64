"""What the benchmarks share: the real corpora, recipes over them, and running commands."""

import gzip
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import yaml

ROOT = Path(__file__).resolve().parent.parent
CEMAT = sys.executable, "-m", "cemat"
CEMAT_TRAIN = sys.executable, "-m", "cemat.cli.train"
_BATCH = 100_000

Corpus = dict[str, Path]


def data_folder(*needed: str) -> Path:
    """CEMAT_DATA, or else `data/`. Exits quietly if a needed set is not there."""
    folder = Path(os.environ.get("CEMAT_DATA") or ROOT / "data").resolve()
    if missing := [name for name in needed if not (folder / name).exists()]:
        print(f"Skipped: {folder} lacks {', '.join(missing)}. Set CEMAT_DATA.")
        sys.exit(0)
    os.environ["CEMAT_DATA"] = str(folder)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return folder


def multi30k(data: Path, split: str, language: str) -> Corpus:
    return {code: data / f"multi30k/{split}.{code}.gz" for code in ("en", language)}


def wmt(data: Path, split: str, language: str) -> Corpus:
    return {code: data / f"wmt/{split}.en-{language}.{code}.gz" for code in ("en", language)}


def ntrex(data: Path) -> list[Corpus]:
    files = {path.name.split(".")[1]: path for path in sorted((data / "ntrex").iterdir())}
    return [{"en": files["en"], code: path} for code, path in files.items() if code != "en"]


def lines(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        return [line.rstrip("\r\n") for line in file]


def generate(data: Path, pairs: int, folder: Path, compressed: bool = True) -> Corpus:
    """Write distinct pairs of real length, which keep bringing words that no cache holds.

    Each joins the first half of one Europarl pair to the second half of another, and adds a name.
    """
    files = {}
    for code, path in wmt(data, "train", "de").items():
        words, rng = [line.split() for line in lines(path)], np.random.default_rng(1)
        starts = [" ".join(line[: len(line) // 2]) for line in words]
        ends = [" ".join(line[len(line) // 2 :]) for line in words]
        files[code] = folder / f"{pairs}.{code}{'.gz' * compressed}"
        opener = partial(gzip.open, compresslevel=1) if compressed else open
        with opener(files[code], "wt", encoding="utf-8") as file:
            for _ in range(pairs // _BATCH):
                first, second = rng.integers(len(words), size=(2, _BATCH)).tolist()
                names = rng.zipf(1.15, _BATCH).tolist()
                rows = zip(first, names, second, strict=True)
                file.writelines(f"{starts[i]} N{name:x} {ends[j]}\n" for i, name, j in rows)
    return files


def write_recipe(path: Path, corpora: list[Corpus], **settings: Any) -> Path:
    entries = [
        {
            "name": f"corpus{number}",
            "parallel" if len(files) == 2 else "monolingual": {c: str(p) for c, p in files.items()},
        }
        for number, files in enumerate(corpora)
    ]
    settings = {"corpora": entries, "vocabulary": {"merges": 32_000}} | settings
    path.write_text(yaml.safe_dump(settings))
    return path


def multi30k_recipe(path: Path, vocabulary: dict[str, Any] | None = None) -> Path:
    """Write the shipped recipe with another vocabulary, by default the papers' Moses and BPE."""
    recipe = yaml.safe_load((ROOT / "recipes/multi30k.yaml").read_text())
    recipe["vocabulary"] = vocabulary or {"merges": 8_000}
    return write_lines(path, [yaml.safe_dump(recipe)])


def first_lines(corpora: list[Corpus], folder: Path) -> list[Corpus]:
    """The same corpora with one line each. A job on them is all start-up."""
    tiny = [{code: folder / f"{i}.{code}" for code in corpus} for i, corpus in enumerate(corpora)]
    for corpus, files in zip(corpora, tiny, strict=True):
        for code, path in files.items():
            with gzip.open(corpus[code]) as file:
                path.write_bytes(file.readline())
    return tiny


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run(*command: object, stdin: bytes = b"") -> Finished:
    """CPU time is of the command and all that it starts; memory, of the largest among them."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write(stdin)
        files[0].seek(0)
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdin=files[0], stdout=files[1], stderr=files[2]
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        stdout, stderr = (os.pread(file.fileno(), 2**30, 0).decode() for file in files[1:])
    if process.returncode:
        sys.exit(stderr)
    return Finished(stdout, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def checked_out(commit: str, folder: Path) -> Path:
    """Unpack a commit of this checkout into `folder`, and return the path to import it from."""
    run("git", "-C", ROOT, "archive", "--prefix=old/", "--output", folder / "old.tar", commit)
    run("tar", "-C", folder, "-xf", folder / "old.tar")
    return folder / "old"


def importing_from(root: Path) -> AbstractContextManager[object]:
    """Within this, commands take cemat from the checkout at `root`, and keep its bytecode."""
    settings = {"PYTHONPATH": str(root), "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": ""}
    return mock.patch.dict(os.environ, settings)


def prepare(
    corpora: list[Corpus], *flags: object, out: Path | None = None, **settings: Any
) -> Finished:
    """Into a new folder, so that nothing is reused."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = write_recipe(Path(folder, "recipe.yaml"), corpora, **settings)
        return run(*CEMAT, "prepare", recipe, "--out", out or Path(folder, "shards"), *flags)


def shards_of(recipe: dict[str, Any], out: Path, *flags: object) -> Path:
    """Write the recipe beside `out`, and prepare it there."""
    path = write_lines(out.with_suffix(".yaml"), [yaml.safe_dump(recipe)])
    run(*CEMAT, "prepare", path, "--out", out, *flags)
    return out


def last_row(run: Path) -> dict[str, Any]:
    return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])


def train(shards: Path, out: Path, *flags: object) -> Path:
    """A finished run is left as it is, and an unfinished one resumes."""
    run(*CEMAT_TRAIN, shards, "--out", out, *flags)
    last = last_row(out)
    speed = f"{last['seconds'] / 60:.1f} minutes, {last['tokens'] / last['seconds']:,.0f} tokens/s"
    print(f"{out.name}: {last['step']:,} steps, {speed}", flush=True)
    return out


def evaluate(model: Path, direction: str, files: Iterable[Path], *flags: object) -> dict[str, Any]:
    """files: the input and its reference."""
    (source, target), (text, reference) = direction.split("-"), files
    given = "-s", source, "-t", target, "--input", text, "--reference", reference
    return json.loads(run(*CEMAT, "evaluate", model, *given, "--json", *flags).stdout)


def write_lines(path: Path, text: Iterable[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in text), "utf-8")
    return path
