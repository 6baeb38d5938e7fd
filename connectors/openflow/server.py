"""Accepts the connections of switches, and isolates each from the failures of the others."""

import asyncio
import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from connectors.openflow.application import Application
from connectors.openflow.switch import Switch, SwitchError
from simulator.errors import ConfigurationError, UsageError

# After this long without an echo reply, a new connection with the same datapath id takes over.
STALE_CONNECTION_TIMEOUT_S = 2

_ADDRESS = re.compile(r"(?:\[?(?P<host>.+?)\]?:)?(?P<port>\d{1,5})")


def run_server(application: Application, address: str, log: Callable[[str], None]) -> None:
    """Run `serve_switches` until SIGINT or SIGTERM."""

    async def serve_until_signal() -> None:
        server_task = asyncio.create_task(serve_switches(application, address, log))
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, server_task.cancel)
        with suppress(asyncio.CancelledError):
            await server_task

    asyncio.run(serve_until_signal())


async def serve_switches(
    application: Application, address: str, log: Callable[[str], None]
) -> None:
    """Serve until cancelled. `address` is HOST:PORT, or a PORT on loopback."""
    host, port = _parse_address(address)
    accepted: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    try:
        server = await asyncio.start_server(
            lambda reader, writer: accepted.put_nowait((reader, writer)), host, port
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise ConfigurationError(
            f"cannot listen on {address}: {reason}", "Choose another address with --listen"
        ) from error
    log(f"Listening for OpenFlow 1.3 switches on {host}:{port}")
    connections = _ConnectionManager(application, log)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(application.run_background_tasks())
            while True:
                reader, writer = await accepted.get()
                peer_host = (writer.get_extra_info("peername") or ["an unknown address"])[0]
                tasks.create_task(connections.serve_connection(Switch(reader, writer), peer_host))
    finally:
        server.close()


def _parse_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or not 0 < int(match["port"]) < 2**16:
        raise UsageError(
            f"invalid --listen address {address!r}", "Give [HOST:]PORT, such as 127.0.0.1:6653"
        )
    return match["host"] or "127.0.0.1", int(match["port"])


class _ConnectionManager:
    """Keeps at most one connection for each datapath id."""

    def __init__(self, application: Application, log: Callable[[str], None]) -> None:
        self._application = application
        self._log = log
        self._switches: dict[int, Switch] = {}  # by datapath id

    async def serve_connection(self, switch: Switch, peer_host: str) -> None:
        try:
            with self._contain_errors(switch, peer_host):
                async with asyncio.TaskGroup() as tasks:
                    management_task = tasks.create_task(self._manage_switch(switch))
                    await switch.receive_messages()
                    management_task.cancel()
        finally:
            with self._contain_errors(switch, peer_host):
                self._close_connection(switch)

    @contextmanager
    def _contain_errors(self, switch: Switch, peer_host: str) -> Iterator[None]:
        """Log any exception instead of raising it, so that it cannot stop the server."""
        try:
            yield
        except* Exception as group:
            error = group.exceptions[0]
            reason = str(error) if isinstance(error, SwitchError) else f"internal error: {error!r}"
            peer = peer_host
            if switch.datapath_id:
                peer = f"switch {switch.datapath_id:016x} at {peer_host}"
            self._log(f"Closed the connection from {peer}: {reason}")

    async def _manage_switch(self, switch: Switch) -> None:
        await switch.perform_handshake()
        while previous := self._switches.get(switch.datapath_id):
            if await previous.check_alive(STALE_CONNECTION_TIMEOUT_S):
                raise SwitchError("another connected switch has the same datapath id")
            self._close_connection(previous)  # the switch reconnected after a half-open connection
        self._switches[switch.datapath_id] = switch
        self._log(f"Switch {switch.datapath_id:016x} connected")
        switch.application = self._application
        await self._application.manage_switch(switch)

    def _close_connection(self, switch: Switch) -> None:
        switch.close()
        switch.application = Application()
        if self._switches.get(switch.datapath_id) is switch:
            del self._switches[switch.datapath_id]
            self._log(f"Switch {switch.datapath_id:016x} disconnected")
            self._application.handle_disconnect(switch)
