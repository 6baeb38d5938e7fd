import numpy as np

from simulator.routing.messages import (
    Advertisements,
    LinkImpairments,
    MessageExchange,
    MessageStats,
)
from simulator.routing.network import Network

PAIR = Network.from_links(2, [(0, 1, 1), (1, 0, 1)])
BOTH = np.ones(2, bool)
NEITHER = np.zeros(2, bool)


def build_advertisements(value):
    return Advertisements(np.full((2, 2), float(value)), np.zeros((2, 2), int))


def test_only_changes_and_their_acknowledgments_are_sent():
    exchange = MessageExchange(PAIR, LinkImpairments(), seed=0)
    exchange.run_round(PAIR, build_advertisements(1), BOTH)
    exchange.run_round(PAIR, build_advertisements(1), NEITHER)
    assert exchange.is_idle(PAIR)
    assert exchange.stats == MessageStats(message_count=4, byte_count=2 * (8 + 2 * 10) + 2 * 8)


def test_delayed_messages_never_replace_newer_ones_and_lost_ones_are_retransmitted():
    impairments = LinkImpairments(loss_probability=0.6, max_delay_rounds=5)
    exchange = MessageExchange(PAIR, impairments, seed=0)
    sent_values = list(range(1, 101))
    received_values = []
    for value in sent_values:
        exchange.run_round(PAIR, build_advertisements(value), BOTH)
        received_values.append(exchange.received.values[0, 0])
    assert received_values == sorted(received_values) != sent_values
    while not exchange.is_idle(PAIR):
        exchange.run_round(PAIR, build_advertisements(100), NEITHER)
    assert (exchange.received.values == 100).all()
    assert 0.5 < exchange.stats.lost_count / exchange.stats.message_count < 0.7


def test_no_message_crosses_a_link_that_is_down():
    exchange = MessageExchange(PAIR, LinkImpairments(), seed=0)
    exchange.run_round(PAIR.replace_link_state(BOTH, is_up=False), build_advertisements(1), BOTH)
    assert exchange.stats == MessageStats()
    assert (exchange.received.hop_counts == PAIR.router_count).all()
