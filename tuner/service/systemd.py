"""The sd_notify protocol, by which the daemon reports its state to systemd."""

import os
import socket
from contextlib import suppress

_SEND_TIMEOUT_S = 5
_PINGS_PER_WATCHDOG_PERIOD = 3


class SystemdNotifier:
    """Sends notifications to NOTIFY_SOCKET, or does nothing if that variable is unset.

    `watchdog_interval_s` is how often to send WATCHDOG=1, or None if there is no watchdog.
    """

    def __init__(self) -> None:
        # Both variables are removed, so that child processes do not inherit them.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        watchdog_period_s = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self.watchdog_interval_s = watchdog_period_s / _PINGS_PER_WATCHDOG_PERIOD or None

    def notify(self, *assignments: str) -> None:
        """Send `assignments`, such as READY=1, in one datagram. Errors are ignored."""
        if not self._address:
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.settimeout(_SEND_TIMEOUT_S)
            connection.connect(self._address)
            connection.send("\n".join(assignments).encode())
