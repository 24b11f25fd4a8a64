"""What the benchmarks share: the real corpora, recipes over them, and running commands."""

import gzip
import os
import platform
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
MULTI30K_RECIPE = ROOT / "recipes/multi30k.yaml"
CEMAT = sys.executable, "-m", "cemat"
CEMAT_TRAIN = sys.executable, "-m", "cemat.cli.train"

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


def write_recipe(path: Path, corpora: list[Corpus], **settings: Any) -> Path:
    entries = [
        {
            "name": f"corpus{number}",
            "parallel" if len(files) == 2 else "monolingual": {c: str(p) for c, p in files.items()},
        }
        for number, files in enumerate(corpora)
    ]
    path.write_text(yaml.safe_dump({"corpora": entries, **settings}))
    return path


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    cpu_seconds: float


def run(*command: object, stdin: bytes = b"") -> Finished:
    """CPU time is user + system, of the command and all that it starts."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, check=False)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr.decode())
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Finished(done.stdout.decode(), seconds, cpu)
