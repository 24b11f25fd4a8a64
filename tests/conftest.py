import atexit
import functools
import http.server
import logging
import os
import runpy
import socketserver
import tempfile
import threading
import time
import uuid
import zlib
from collections import Counter
from pathlib import Path
from typing import ClassVar
from unittest import mock

import pytest
import yaml
from hypothesis import settings

from cemat.common import retries
from cemat.demo.corpus import write_corpus
from cemat.schemas.shards import ShardFolder
from tests.forked import free_port
from tests.helpers import cemat, cemat_train, fetch_from_hub, succeeded, write_yaml

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

OFFLINE = Path(__file__).with_name("offline")
runpy.run_path(OFFLINE / "sitecustomize.py")
os.environ["PYTHONPATH"] = str(OFFLINE)
# Hugging Face reads this as it is imported, which may be while the tests are collected.
HUB_CACHE = tempfile.TemporaryDirectory()
atexit.register(HUB_CACHE.cleanup)
os.environ["HF_HOME"] = HUB_CACHE.name
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
# W&B's service is no Python process, so it is kept offline by its own settings.
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
SLOW_FIXTURES = {
    *("bucket", "data", "gcs", "hub_tokenizer", "long_job", "pretrained", "s3", "small_config"),
    "wheel",
}
GROUPS = {"pretrained": "models", "line_model": "models", "long_job": "long_job"}
FETCH_TOKENIZER = """
import sys, huggingface_hub
for name in ("config.json", "tokenizer.json"):
    huggingface_hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])
if huggingface_hub.file_exists(sys.argv[1], "tokenizer_config.json"):
    huggingface_hub.hf_hub_download(sys.argv[1], "tokenizer_config.json", local_dir=sys.argv[2])
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and send those that share a slow fixture to one process."""
    for item in items:
        # test_device.py cannot import pytest, since `make gpu` runs it with unittest.
        if (
            item.path.name == "test_device.py"
            or SLOW_FIXTURES.intersection(item.fixturenames)
            or "cemat_train" in item.function.__code__.co_names
        ):
            item.add_marker(pytest.mark.slow)
        for group in {GROUPS[name] for name in GROUPS.keys() & item.fixturenames}:
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CEMAT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _quick_graphs():
    """Beam parses its options anew for each transform, which takes longer than a test's job."""
    from apache_beam.options.pipeline_options import PipelineOptions

    view_as, views = PipelineOptions.view_as, {}

    def remembered(options, kind):
        if views.get(kind, [None])[0] is not options:
            views[kind] = options, view_as(options, kind)
        return views[kind][1]

    with mock.patch.object(PipelineOptions, "view_as", remembered):
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora."""
    if not os.environ.get("CEMAT_DATA"):
        pytest.skip("CEMAT_DATA is not set")
    return Path(os.environ["CEMAT_DATA"])


@pytest.fixture(scope="session")
def hub_tokenizer(tmp_path_factory):
    """Gives the folder of a tokenizer from the Hugging Face hub, or skips if it is not served."""

    @functools.cache
    def fetch(name):
        folder = tmp_path_factory.mktemp("tokenizer")
        fetch_from_hub(FETCH_TOKENIZER, name, folder)
        return folder

    return fetch


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The demo's corpus, with its shards of Moses and BPE in `shards/`."""
    folder = tmp_path_factory.mktemp("generated")
    recipe = write_corpus(folder, pairs=2_500, held_out=40)
    recipe.write_text(recipe.read_text().replace("sentencepiece: 800", "merges: 500"))
    succeeded(cemat("prepare", recipe, "--out", folder / "shards", "--workers", 1))
    return folder


@pytest.fixture(scope="session")
def shards(generated):
    return ShardFolder(generated / "shards")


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


@pytest.fixture(scope="session")
def nat(generated, pretrained, small_config):
    run = generated / "nat"
    flags = "--objective", "nat", "--pairs", "en-de", "--max-steps", 900, "--config", small_config
    succeeded(cemat_train(generated / "shards", "--out", run, "--init", pretrained, *flags))
    return run


@pytest.fixture(scope="session")
def given_shards(generated, tmp_path_factory):
    """The demo's corpus under a SentencePiece model whose special ids are not ours."""
    from tests.trainer.test_line_models import given_model

    folder = tmp_path_factory.mktemp("given")
    text = [
        line for path in generated.glob("corpus/train*") for line in path.open(encoding="utf-8")
    ]
    recipe = yaml.safe_load((generated / "recipe.yaml").read_text())
    recipe["vocabulary"] = given_model(folder / "m.model", text, 700)
    path = write_yaml(generated / "given.yaml", recipe)
    succeeded(cemat("prepare", path, "--out", folder / "shards", "--workers", 1))
    return folder / "shards"


@pytest.fixture(scope="session")
def line_model(given_shards, small_config):
    run = given_shards.with_name("line-model")
    flags = "--objective", "at", "--pairs", "en-de", "--max-steps", 900, "--config", small_config
    succeeded(cemat_train(given_shards, "--out", run, *flags))
    return run


@pytest.fixture(scope="session")
def test_set(generated):
    """The English and German lines of the demo's test set."""
    return [(generated / f"corpus/test.{c}").read_text("utf-8").splitlines() for c in ("en", "de")]


@pytest.fixture
def web(tmp_path):
    """Serves `web.folder` at `web.url`. `web.faults[name]` lists what its next GETs suffer.

    A fault is a status, "hang up", "short" (20 bytes under its length), "half" or "error page"
    (each with status 200 and no length), "sized error page", or a function to call first.
    """

    class Handler(http.server.SimpleHTTPRequestHandler):
        folder = tmp_path / "served"
        faults: ClassVar = {}
        gets: ClassVar = Counter()
        # Each request's method, file name and headers.
        requests: ClassVar = []
        takes_ranges, head_status = False, None

        def __init__(self, *arguments):
            super().__init__(*arguments, directory=self.folder)

        def note(self):
            self.requests.append((self.command, name := self.path.rpartition("/")[2], self.headers))
            return name

        def do_HEAD(self):
            self.note()
            self.send_error(self.head_status) if self.head_status else self.send_file(0)

        def do_GET(self):
            self.gets[name := self.note()] += 1
            fault = self.faults[name].pop(0) if self.faults.get(name) else None
            if callable(fault):
                fault()
            if isinstance(fault, int):
                self.send_error(fault)
            elif fault in ("half", "error page", "sized error page"):
                data = Path(self.translate_path(self.path)).read_bytes()
                body = data[: len(data) // 2] if fault == "half" else b"<html>Later.</html>\n"
                self.send_response(200)
                if fault == "sized error page":
                    self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body)
            elif fault != "hang up":
                self.send_file(-20 if fault == "short" else None)

        def send_file(self, end):
            """Announce the file, or the range that was asked for, and send it up to `end`."""
            if not (path := Path(self.translate_path(self.path))).is_file():
                return super().do_HEAD() if end == 0 else super().do_GET()
            data, asked = path.read_bytes(), self.takes_ranges and self.headers["Range"]
            start = int(asked.removeprefix("bytes=").partition("-")[0]) if asked else 0
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", len(data) - start)
            self.send_header("ETag", f'"{zlib.crc32(data)}"')
            if self.takes_ranges:
                self.send_header("Accept-Ranges", "bytes")
            self.end_headers()
            self.wfile.write(data[start:end])
            if end == -20 and self.takes_ranges:
                # A client discards what it has not yet taken when the connection breaks.
                time.sleep(0.2)
            return None

        def log_message(self, *_):
            pass

    Handler.folder.mkdir()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        Handler.url = f"http://127.0.0.1:{server.server_port}"
        yield Handler
        server.shutdown()


@pytest.fixture(scope="session")
def s3():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        import s3fs

        s3fs.S3FileSystem().mkdir("bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture(scope="session")
def gcs():
    from gcp_storage_emulator.server import create_server

    server = create_server("127.0.0.1", port := free_port(), True, "bucket")
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        # It would print a traceback whenever gcsfs drops a request that it no longer needs.
        patch.setattr(socketserver.BaseServer, "handle_error", lambda *_: None)
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield "gs://bucket"
    server.stop()


@pytest.fixture(params=["s3", "gcs"])
def bucket(request, _short_waits):
    """A new folder in a bucket of each kind."""
    return f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"


@pytest.fixture
def _short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.005)
    monkeypatch.setattr(retries, "RATE_LIMITED_WAIT", 0.005)
