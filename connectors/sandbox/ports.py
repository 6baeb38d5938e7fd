"""Free loopback ports for the daemons."""

import random
import socket

HOST = "127.0.0.1"
# Below the ephemeral range, so that no outgoing connection takes a port before its daemon does.
CANDIDATES = range(20000, 32768)


class Ports:
    """Allocates a port for each name, reusing its `previous` port if that is still free."""

    def __init__(self, previous: dict[str, int], host: str = HOST) -> None:
        self.host = host
        self._previous = previous
        self.chosen: dict[str, int] = {}

    def get_port(self, name: str) -> int:
        if name not in self.chosen:
            port = self._previous.get(name) or random.choice(CANDIDATES)
            while port in self.chosen.values() or not _is_free(port):
                port = random.choice(CANDIDATES)
            self.chosen[name] = port
        return self.chosen[name]

    def get_addresses(self, *keys: str) -> dict[str, str]:
        return {key: f"{self.host}:{self.get_port(key)}" for key in keys}


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
