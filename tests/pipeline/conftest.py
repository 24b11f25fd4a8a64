"""Servers on loopback: a web server that can misbehave, and stand-ins for S3 and GCS."""

import logging
import socket
import socketserver
import uuid

import pytest

from cemat.pipeline import failures


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.005)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def s3():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port := _free_port(), verbose=False)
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

    server = create_server("127.0.0.1", port := _free_port(), True, "bucket")
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        # It would print a traceback whenever gcsfs drops a request that it no longer needs.
        patch.setattr(socketserver.BaseServer, "handle_error", lambda *_: None)
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield "gs://bucket"
    server.stop()


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    """A new folder in a bucket of each kind."""
    return f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"
