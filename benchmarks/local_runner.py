"""The same job on the local runner, and on Beam's own multi-process runner.

Beam's gRPC servers would listen on every interface, so they are held to loopback here.
"""

import sys
import tempfile
from pathlib import Path

from common import CEMAT, data_folder, run, write_recipe
from prepare_speed import all_corpora

_ON_LOOPBACK = """
from grpc._server import _Server
add_port = _Server.add_insecure_port
_Server.add_insecure_port = lambda self, _: add_port(self, "localhost:0")
from cemat.cli.main import main
main()
"""
_BEAM = "--runner", "FnApiRunner", "--", "--direct_num_workers=2"


def main(scratch: Path) -> None:
    corpora = all_corpora(data_folder("multi30k", "wmt"))
    learn = write_recipe(scratch / "learn.yaml", corpora, vocabulary={"merges": 32_000})
    run(*CEMAT, "prepare", learn, "--out", scratch / "first")
    recipe = write_recipe(scratch / "given.yaml", corpora, vocabulary={"reuse": "first"})
    job = "prepare", recipe, "--out", scratch / "shards"
    beam = sys.executable, "-c", _ON_LOOPBACK, *job, *_BEAM
    for name, command in (
        ("local, 1 worker", (*CEMAT, *job, "--workers", 1)),
        ("local, 2 workers", (*CEMAT, *job, "--workers", 2)),
        ("Beam multi-process, 2 workers", (*beam, "--direct_running_mode=multi_processing")),
    ):
        done = run(*command)
        print(f"{name:30} {done.seconds:5.1f} s, {done.cpu_seconds:5.1f} CPU-s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
