"""Running the commands as a user does, and writing small corpora for them."""

import contextlib
import io
import json
import os
import random
import signal
import subprocess
import sys
import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
import yaml

from cemat.cli import main, train


@dataclass
class Result:
    code: int
    out: str
    err: str


def _call(entry, arguments, stdin=b""):
    """In this process, which saves importing torch and Beam for every call."""
    streams = [io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (stdin, b"", b"")]
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    replaced = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    code = None
    with mock.patch.multiple(sys, argv=["cemat", *map(str, arguments)], **replaced):
        try:
            entry()
        except SystemExit as end:
            code = end.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    for stream in streams[1:]:
        stream.flush()
    return Result(code, *(stream.buffer.getvalue().decode() for stream in streams[1:]))


def cemat(*arguments, stdin=b""):
    return _call(main.main, arguments, stdin)


def cemat_train(*arguments):
    return _call(train.main, arguments)


def cpu_seconds(work):
    """Without the garbage collector, whose pauses grow with all that earlier tests left."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=2))


def succeeded(result):
    assert result.code == 0, result.err
    return result


def refused(result, *phrases):
    assert result.code == 1, result
    assert "Traceback" not in result.err, result.err
    for phrase in phrases:
        assert str(phrase) in result.err, result.err
    return result


def consumer(name):
    default = Path(__file__).parents[1] / ".consumers"
    if not (path := Path(os.environ.get("CEMAT_CONSUMERS", default), name)).exists():
        pytest.skip(f"{path} is missing: make consumers")
    return path


def fetch_from_hub(code, name, *arguments):
    """Run Python code that downloads a model, which tests otherwise may not, or else skip."""
    online = {k: v for k, v in os.environ.items() if k not in ("HF_HUB_OFFLINE", "PYTHONPATH")}
    command = [sys.executable, "-c", code, name, *arguments]
    if subprocess.run(command, env=online, capture_output=True, check=False).returncode:
        pytest.skip(f"{name} cannot be fetched")


def run(*command):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def write(path, content):
    """`content` is bytes, text, or a list of lines."""
    if isinstance(content, list):
        content = "".join(f"{line}\n" for line in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_yaml(path, data):
    return write(path, yaml.safe_dump(data))


def prepare(folder, corpora, *flags, out="shards", **recipe):
    recipe = {"corpora": corpora, "vocabulary": {"merges": 50}} | recipe
    path = write_yaml(folder / "recipe.yaml", recipe)
    flags = flags if "--workers" in flags else (*flags, "--workers", 1)
    return cemat("prepare", path, "--out", folder / out, *flags)


def parallel(folder, name="c", settings=None, **sides):
    """Write each language's content to a file. Returns the recipe's entry."""
    files = {code: write(folder / f"{name}.{code}", text).name for code, text in sides.items()}
    kind = "parallel" if len(sides) == 2 else "monolingual"
    return {"name": name, kind: files} | (settings or {})


def column(shards, name, pattern="train/*"):
    """A column of the shards, read with plain pyarrow."""
    paths = sorted(shards.glob(f"{pattern}/*.arrow"))
    return [
        value for path in paths for value in pa.ipc.open_file(path).read_all()[name].to_pylist()
    ]


def exported(shards):
    """The lines of each file of the text export."""
    out = shards.with_name(f"{shards.name}-text")
    succeeded(cemat("shards", "export", shards, "--format", "text", "--out", out))
    return {path.name: path.read_bytes().decode().split("\n")[:-1] for path in out.iterdir()}


def work_of(shards):
    return shards.with_name(f".{shards.name}.cemat-work")


def contents(folder, work=False):
    """Every file's bytes, and on request those of the work folder of its job."""
    files = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    more = contents(work_of(folder)) if work else {}
    return files | {"work" / name: data for name, data in more.items()}


def stats(shards):
    """The ledger, which must add up."""
    found = json.loads(succeeded(cemat("shards", "stats", shards, "--json")).out)
    for row in (found, *found["corpora"]):
        assert row["read"] == row["kept"] + sum(row["dropped"].values())
    return found


def sentences(count, seed=0, words=6):
    """Distinct lines of made-up words."""
    rng = random.Random(seed)
    lexicon = ["".join(rng.choices("abdeiklmnorstu", k=rng.randint(2, 7))) for _ in range(300)]
    return [f"{' '.join(rng.choices(lexicon, k=words))} {seed}x{i}." for i in range(count)]


@contextlib.contextmanager
def altered(path, data):
    before = path.read_bytes()
    path.write_bytes(data)
    try:
        yield
    finally:
        path.write_bytes(before)
