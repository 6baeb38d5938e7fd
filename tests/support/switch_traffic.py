"""A `mrtune flows control` process on a real switch, and traffic to send through it."""

import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.support.packets import ARP_PAYLOAD, BROADCAST_ADDRESS, MAC_2, build_frame
from tests.support.waiting import wait_until

_ETH_P_ALL = socket.htons(3)


class FlowControllerProcess:
    def __init__(self, network, *options, ready_text="is ready"):
        self.process = network.start_mrtune("flows", "control", "--json", *options)
        self.wait_for_log(ready_text)

    def wait_for_log(self, text, count=1):
        def is_logged():
            log = self.process.stderr_path.read_text()
            assert self.process.poll() is None, log
            return log.count(text) >= count

        wait_until(is_logged, description=f"the controller to log {text!r}")

    def stop(self):
        """Stop the process, and return the counters of its only switch."""
        self.process.terminate()
        assert self.process.wait(60) == 0, self.process.stderr_path.read_text()
        (counters,) = json.loads(self.process.stdout_path.read_text())["switches"].values()
        return counters


class RawChannel:
    """A pair of raw sockets on two hosts."""

    def __init__(self, sender, receiver):
        self.sender = sender
        self.receiver = receiver

    def announce_receiver(self):
        """Let the controller learn the receiver's port, from one packet-in."""
        broadcast = build_frame(ARP_PAYLOAD, MAC_2, BROADCAST_ADDRESS)
        RawChannel(self.receiver, self.sender).deliver_frames([broadcast])

    def deliver_frames(self, frames):
        """Send each frame after the previous one has arrived."""
        for frame in frames:
            self.sender.send(frame)
            assert self.receiver.recv(2048) == frame


@contextmanager
def open_raw_channel(network, sender, receiver):
    with ExitStack() as cleanup:
        sockets = []
        for host in (sender, receiver):
            with network.enter_namespace(host):
                raw_socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, _ETH_P_ALL)
                cleanup.enter_context(raw_socket).bind(("eth0", 0))
            raw_socket.settimeout(60)
            sockets.append(raw_socket)
        yield RawChannel(*sockets)


def sample_host_pairs(hosts, count, seed):
    """Return `count` pairs of different hosts, with Zipf popularity."""
    rng = random.Random(seed)
    pairs = [(source, target) for source in hosts for target in hosts if source != target]
    rng.shuffle(pairs)
    return rng.choices(pairs, [1 / rank for rank in range(1, len(pairs) + 1)], k=count)


def run_transfers(network, host_pairs, byte_counts, interval_s=0.0):
    """Run overlapping TCP transfers, and return for each whether its data arrived intact."""
    with ThreadPoolExecutor(8) as executor:
        futures = []
        for (source, target), byte_count in zip(host_pairs, byte_counts, strict=True):
            futures.append(executor.submit(_run_transfer, network, source, target, byte_count))
            time.sleep(interval_s)
        return [future.result() for future in futures]


def _run_transfer(network, source, target, byte_count):
    data = random.Random(byte_count).randbytes(byte_count)
    with network.enter_namespace(target):
        server = socket.create_server((target.ip, 0))
    with server, network.enter_namespace(source), ThreadPoolExecutor(1) as executor:
        client = socket.create_connection(server.getsockname(), timeout=60)
        with client, server.accept()[0] as connection:
            connection.settimeout(60)
            executor.submit(client.sendall, data)
            with connection.makefile("rb") as stream:
                return stream.read(byte_count) == data
