"""Route advertisements between neighbors, over links that may delay or lose them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulator.routing.network import Array, Network

_HEADER_BYTES = 8  # the sender and a sequence number; an acknowledgment has nothing else
_ENTRY_BYTES = 10  # for each destination, 8 of value and 2 of hop count


class Advertisements(NamedTuple):
    """The value and the length of each sender's route, by sender and destination."""

    values: Array
    hop_counts: Array  # the router count means that there is no route

    @classmethod
    def create_empty(cls, sender_count: int, router_count: int) -> Advertisements:
        shape = (sender_count, router_count)
        return cls(np.zeros(shape), np.full(shape, router_count))

    def select_senders(self, senders: Array) -> Advertisements:
        return Advertisements(self.values[senders], self.hop_counts[senders])


_Update = tuple[Array, Array, Advertisements]  # links, their versions, and the content
_Acknowledgment = tuple[Array, Array]  # links and their versions


@dataclass(frozen=True)
class LinkImpairments:
    loss_probability: float = 0.0  # of each message
    max_delay_rounds: int = 0


@dataclass
class MessageStats:
    message_count: int = 0
    byte_count: int = 0
    lost_count: int = 0


class MessageExchange:
    """Each link's target sends its advertisement to the link's source, until it is acknowledged."""

    def __init__(self, network: Network, impairments: LinkImpairments, seed: int) -> None:
        link_count = network.link_count
        self.received = Advertisements.create_empty(link_count, network.router_count)  # by link
        self.stats = MessageStats()
        self._impairments = impairments
        self._rng = np.random.default_rng(seed)
        self._round = 0
        # By link. A version is the round in which the advertisement last changed.
        self._latest_versions = np.zeros(link_count, int)
        self._received_versions = np.zeros(link_count, int)
        self._acknowledged_versions = np.zeros(link_count, int)
        self._next_send_rounds = np.zeros(link_count, int)
        self._was_up = np.zeros(link_count, bool)
        # By round of arrival.
        self._updates_in_flight: dict[int, list[_Update]] = defaultdict(list)
        self._acknowledgments_in_flight: dict[int, list[_Acknowledgment]] = defaultdict(list)

    def is_idle(self, network: Network) -> bool:
        """Return whether the latest version is acknowledged on every link that is up."""
        return bool((self._acknowledged_versions == self._latest_versions)[network.is_up].all())

    def run_round(
        self, network: Network, advertisements: Advertisements, has_changed: Array
    ) -> None:
        """Send and deliver one round's messages. Both arrays are indexed by router."""
        self._round += 1
        self.received.hop_counts[~network.is_up] = network.router_count
        self._send_updates(network, advertisements, has_changed)
        for links, versions, sent in self._updates_in_flight.pop(self._round, ()):
            is_up = network.is_up[links]
            self._receive_updates(network, links[is_up], versions[is_up], sent)
        acknowledged = self._acknowledged_versions
        for links, versions in self._acknowledgments_in_flight.pop(self._round, ()):
            acknowledged[links] = np.maximum(acknowledged[links], versions)

    def _send_updates(
        self, network: Network, advertisements: Advertisements, has_changed: Array
    ) -> None:
        has_new_version = has_changed[network.targets] | (network.is_up & ~self._was_up)
        self._was_up = network.is_up
        self._latest_versions[has_new_version] = self._round
        self._next_send_rounds[has_new_version] = self._round
        is_unacknowledged = self._acknowledged_versions < self._latest_versions
        is_due = network.is_up & is_unacknowledged & (self._next_send_rounds <= self._round)
        max_round_trip = 2 * self._impairments.max_delay_rounds
        self._next_send_rounds[is_due] = self._round + max_round_trip + 1
        size_bytes = _HEADER_BYTES + _ENTRY_BYTES * network.router_count
        for arrival_round, links in self._transmit(np.flatnonzero(is_due), size_bytes).items():
            update = (links, self._latest_versions[links], advertisements)
            self._updates_in_flight[arrival_round].append(update)

    def _receive_updates(
        self, network: Network, links: Array, versions: Array, sent: Advertisements
    ) -> None:
        # A delayed message may arrive after a newer one.
        updated_links = links[versions > self._received_versions[links]]
        update = sent.select_senders(network.targets[updated_links])
        self.received.values[updated_links] = update.values
        self.received.hop_counts[updated_links] = update.hop_counts
        self._received_versions[links] = np.maximum(self._received_versions[links], versions)
        for arrival_round, reply_links in self._transmit(links, _HEADER_BYTES).items():
            acknowledgment = (reply_links, self._received_versions[reply_links])
            self._acknowledgments_in_flight[arrival_round].append(acknowledgment)

    def _transmit(self, links: Array, size_bytes: int) -> dict[int, Array]:
        """Send a message on each of `links`. Return those that deliver it, by round of arrival."""
        delivering_links = links[self._rng.random(len(links)) >= self._impairments.loss_probability]
        self.stats.message_count += len(links)
        self.stats.byte_count += len(links) * size_bytes
        self.stats.lost_count += len(links) - len(delivering_links)
        delays = self._rng.integers(
            self._impairments.max_delay_rounds + 1, size=len(delivering_links)
        )
        return {
            self._round + delay: delivering_links[delays == delay]
            for delay in sorted(set(delays.tolist()))
        }
