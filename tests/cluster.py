"""Hosts on a private network with no route out, made of Linux namespaces.

Each host has its own address, mounts and process ids. Its first process waits on a pipe from the
test, so the kernel ends everything on the host when that pipe closes, even if the test is killed.

Run as a program, this is the network's S3 server.
"""

import io
import logging
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

NAMES = "s3", "launcher", "scheduler", "worker1", "worker2"
ADDRESSES = {name: f"10.16.0.{number}" for number, name in enumerate(NAMES, 1)}
S3_PORT = 9000
# Only a hang takes this long, even on a busy machine.
PATIENCE_SECONDS = 300

_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_NEW_NETWORK = "unshare", "--user", "--map-root-user", "--net"
_NEW_HOST = "unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc"
_ENVIRONMENT = {
    "PATH": _PATH,
    "LANG": "C.UTF-8",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONPATH": str(Path(__file__).with_name("offline")),
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "PYTHONPYCACHEPREFIX": os.environ.get("PYTHONPYCACHEPREFIX", ""),
    "CEMAT_TEST_HOSTS": " ".join(ADDRESSES.values()),
    "AWS_ENDPOINT_URL": f"http://{ADDRESSES['s3']}:{S3_PORT}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
}


def why_unavailable():
    """Return the reason why this machine cannot make such a network, or None if it can."""
    for tool in ("unshare", "nsenter", "ip", "mount"):
        if not shutil.which(tool, path=_PATH):
            return f"`{tool}` is not installed"
    probe = "ip link add name switch type bridge && ip link add name one type veth peer name two"
    command = *_NEW_NETWORK, *_NEW_HOST, "sh", "-c", probe
    done = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True, check=False)
    return f"namespaces are not available: {done.stderr.strip()}" if done.returncode else None


def _entering(holder):
    """Return the command that runs another in the user and network namespaces of a process."""
    return "nsenter", f"--target={holder.pid}", "--user", "--preserve-credentials", "--net"


class Process:
    """A program on a host, with all that it prints in a file."""

    def __init__(self, command, environment, log):
        self._log = log
        with log.open("wb") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            self.popen = subprocess.Popen(command, env=environment, **streams)

    @property
    def output(self):
        return self._log.read_text("utf-8", "replace")

    def wait(self):
        """Wait for the program to end, and return its exit code."""
        return self.popen.wait(PATIENCE_SECONDS)

    def abort(self):
        """End the program if it still runs, so that its output ends with each thread's stack."""
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.popen.pid).children():
                child.send_signal(signal.SIGABRT)
        self.wait()

    def wait_for(self, phrase, *needed, times=1):
        """Wait until the program has printed a phrase. Fail if it or a `needed` one ends first."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            ended = [each for each in (self, *needed) if each.popen.poll() is not None]
            if self.output.count(phrase) >= times:
                return
            assert not ended, f"It ended before {phrase!r}:\n{ended[0].output}"
            assert time.monotonic() < deadline, f"It never printed {phrase!r}:\n{self.output}"
            time.sleep(0.05)


class Network:
    """A switch with hosts on it. Leaving its context ends all their processes."""

    def __init__(self, folder):
        self._folder, self._holders, self._processes = folder, {}, []
        # Every host mounts an empty file system of its own here.
        self._disk = folder / "disk"
        self._disk.mkdir()
        # Names are looked up in this file alone, so that no host asks a name server.
        (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        (folder / "nsswitch.conf").write_text("hosts: files\n")

    def __enter__(self):
        self._hold("switch", _NEW_NETWORK, "ip link add name switch up type bridge")
        return self

    def show_stacks(self):
        """Abort all programs and print their output, to explain a hang."""
        for process in reversed(self._processes):
            process.abort()
            print(process.popen.args[-8:], process.output, sep="\n")

    def __exit__(self, *_):
        for holder in self._holders.values():
            holder.stdin.close()
            holder.stdout.close()
        for process in (*self._holders.values(), *(each.popen for each in self._processes)):
            process.wait(PATIENCE_SECONDS)

    def _hold(self, name, unshare, *setup):
        """Make namespaces, run shell commands in them, and keep them until the context ends."""
        command = *unshare, "sh", "-ec", "\n".join([*setup, "echo ready", "exec cat"])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holders[name] = subprocess.Popen(command, env=_ENVIRONMENT, **pipes)
        assert self._holders[name].stdout.readline() == b"ready\n", f"{name} did not start"

    def _ip(self, name, arguments):
        command = *_entering(self._holders[name]), "ip", *arguments.split()
        subprocess.run(command, env=_ENVIRONMENT, check=True)

    def add_host(self, name, hidden=()):
        """Plug in a host, on which the `hidden` folders are empty."""
        mounts = [("-t", "tmpfs", "empty", folder) for folder in (self._disk, *hidden)]
        mounts += [("--bind", self._folder / n, f"/etc/{n}") for n in ("hosts", "nsswitch.conf")]
        setup = (shlex.join(["mount", *map(str, mount)]) for mount in mounts)
        self._hold(name, (*_entering(self._holders["switch"]), *_NEW_HOST), *setup)
        far_end = f"name eth0 netns {self._holders[name].pid}"
        self._ip("switch", f"link add name {name} up master switch type veth peer {far_end}")
        self._ip(name, f"address add {ADDRESSES[name]}/24 dev eth0")
        for link in ("lo", "eth0"):
            self._ip(name, f"link set {link} up")

    def cut(self, name):
        """Drop all of a host's packets at the switch. Neither end of a connection is told."""
        self._ip("switch", f"link set {name} nomaster")

    def mend(self, name):
        """Undo `cut`, and let the S3 server go on with the host's stalled upload."""
        self._ip("switch", f"link set {name} master switch")
        (self._folder / f"{name}.mended").touch()

    def start(self, name, *command, **variables):
        """Start a program on a host, whose own disk is its working, home and temporary folder."""
        holder = self._holders[name]
        enter = *_entering(holder), "--mount", f"--pid=/proc/{holder.pid}/ns/pid_for_children"
        command = [*enter, "env", f"--chdir={self._disk}", *map(str, command)]
        variables |= dict.fromkeys(("HOME", "TMPDIR"), str(self._disk))
        log = self._folder / f"{len(self._processes)}-{name}.log"
        self._processes.append(Process(command, _ENVIRONMENT | variables, log))
        return self._processes[-1]

    def run(self, name, *command):
        """Run a program on a host to its end, which must be a success, and return its output."""
        process = self.start(name, *command)
        assert process.wait() == 0, process.output
        return process.output

    def start_s3(self, stalled=""):
        """Start the S3 server on a host of its own, and return it once it listens.

        stalled: a host whose first upload of a finished shard is held up until `mend`.
        """
        self.add_host("s3")
        server = self.start("s3", sys.executable, "-P", __file__, stalled, self._folder)
        server.wait_for("listening")
        return server


def _serve_s3(stalled, folder):
    """Serve moto's S3, and print which host finishes each Encode task."""
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3, names = create_backend_app("s3"), {address: name for name, address in ADDRESSES.items()}
    # moto's buckets are not safe for threads.
    one_at_a_time, has_stalled = threading.Lock(), threading.Event()

    def serve(request, start_response):
        host = names[request["REMOTE_ADDR"]]
        body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        if host == stalled and b"src_ids" in body and not has_stalled.is_set():
            has_stalled.set()
            print(f"{host} is stalled", flush=True)
            while not Path(folder, f"{host}.mended").exists():
                time.sleep(0.05)
        with one_at_a_time:
            response = s3(request | {"wsgi.input": io.BytesIO(body)}, start_response)
            if b'"step": "encode"' in body:
                print(f"{host} encoded a shard", flush=True)
        return response

    server = make_server(ADDRESSES["s3"], S3_PORT, serve, threaded=True)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve_s3(*sys.argv[1:])
