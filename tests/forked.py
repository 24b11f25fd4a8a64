"""`cemat-train` in processes of its own, forked from one that has already imported torch."""

import multiprocessing
import os
import socket
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("cemat.cli.train", "cemat.cli.training", "cemat.translation.scoring", "pandas", "s3fs"),
        *("torch._dynamo", "torch.distributed.fsdp", "torch.utils.tensorboard"),
    ]
)


def _train(arguments, environment, log, set_up):
    from cemat.cli.train import main

    os.environ.clear()
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.argv = ["cemat-train", *arguments]
    exec(set_up, {})
    main()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Training:
    """The ranks of one run, as `torchrun` would start them, with the methods of a `Popen`.

    set_up: code that each rank runs first.
    """

    def __init__(self, ranks, *arguments, set_up=""):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        world |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks))
        self.ranks = []
        for rank in range(ranks):
            environment = {**os.environ, **world, "RANK": str(rank)}
            given = list(map(str, arguments)), environment, self._log.name, set_up
            self.ranks.append(_CONTEXT.Process(target=_train, args=given, daemon=True))
            self.ranks[-1].start()

    def poll(self):
        return self.ranks[0].exitcode

    returncode = property(poll)

    def send_signal(self, number):
        os.kill(self.ranks[0].pid, number)

    def communicate(self, timeout=None):
        for rank in self.ranks:
            rank.join(timeout)
        assert len({rank.exitcode for rank in self.ranks}) == 1
        return Path(self._log.name).read_text("utf-8"), None
