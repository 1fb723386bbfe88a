"""Loopback ports for servers that a test starts, stops and starts again."""

import random
import socket

# Below the kernel's range for outgoing connections, one of which could take a stopped server's port.
PORTS = range(15000, 32000)

_claims: list[socket.socket] = []


def free_port() -> int:
    """A port that nothing listens on, and that no other test process is given while this one lives."""
    while True:
        port, claim = random.SystemRandom().choice(PORTS), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0nigari-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
