"""No test may reach beyond loopback, whatever a library's defaults are.

`conftest.py` runs this, and puts it on the path of every Python that a test starts. Inside the
network namespaces of `tests/cluster.py`, `CEMAT_TEST_HOSTS` adds the addresses of its own hosts.
"""

import _socket
import os
import socket

ALLOWED = {None, "127.0.0.1", "::1", "localhost", *os.environ.get("CEMAT_TEST_HOSTS", "").split()}


def guard(owner, name, host_of):
    """An audit hook would do this too, but it slows all Python code by a tenth."""
    unguarded = getattr(owner, name)

    def guarded(*arguments, **keywords):
        if (host := host_of(*arguments, **keywords)) not in ALLOWED:
            raise RuntimeError(f"a test tried to reach {host}")
        return unguarded(*arguments, **keywords)

    setattr(owner, name, guarded)


guard(_socket, "getaddrinfo", lambda host, *_, **__: host)
for method in ("connect", "connect_ex", "sendto"):
    guard(socket.socket, method, lambda *given: given[-1][0] if type(given[-1]) is tuple else None)
