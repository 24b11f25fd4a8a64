import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from cemat.demo.corpus import write_corpus
from cemat.schemas.shards import Shards
from tests.helpers import cemat, cemat_train, succeeded, write_yaml

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _refuse_other_hosts(event, arguments):
    """No test may reach beyond loopback, whatever a library's defaults are."""
    host = None
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        raise RuntimeError(f"a test tried to reach {host}")


sys.addaudithook(_refuse_other_hosts)


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora."""
    if not os.environ.get("CEMAT_DATA"):
        pytest.skip("CEMAT_DATA is not set")
    return Path(os.environ["CEMAT_DATA"])


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The demo's corpus, with its shards in `shards/`."""
    folder = tmp_path_factory.mktemp("generated")
    recipe = write_corpus(folder, pairs=2_500, held_out=40)
    succeeded(cemat("prepare", recipe, "--out", folder / "shards", "--workers", 1))
    return folder


@pytest.fixture(scope="session")
def shards(generated):
    return Shards(generated / "shards")


@pytest.fixture(scope="session")
def small_config(tmp_path_factory):
    model = {"encoder_layers": 1, "decoder_layers": 2, "width": 64, "feed_forward": 128}
    settings = {
        "model": model | {"dropout": 0.02},
        "data": {"batch_tokens": 400, "window_rows": 2_000},
        "optimizer": {"learning_rate": 0.005},
        "validation": {"rounds": 2},
    }
    return write_yaml(tmp_path_factory.mktemp("config") / "small.yaml", settings)


@pytest.fixture(scope="session")
def pretrained(generated, small_config):
    run = generated / "pretrained"
    flags = "--objective", "cemat", "--max-steps", 300, "--config", small_config
    succeeded(cemat_train(generated / "shards", "--out", run, *flags))
    return run


@pytest.fixture(scope="session")
def translator(generated, pretrained, small_config):
    """An English to German model, fine-tuned from `pretrained`."""
    run = generated / "translator"
    flags = "--objective", "at", "--pairs", "en-de", "--max-steps", 900, "--config", small_config
    succeeded(cemat_train(generated / "shards", "--out", run, "--init", pretrained, *flags))
    return run
