from tuner.routing.discovery import MAX_HOSTS, MAX_MISSED_PROBES, Discovery, Port

MAC_ADDRESS = bytes.fromhex("020000000001")


def test_link_exists_while_its_own_probes_arrive():
    discovery = Discovery()
    source = Port(1, 1)
    target = Port(2, 1)
    discovery.record_host(MAC_ADDRESS, target)
    assert not discovery.record_probe(Discovery().get_probe(source), target)
    assert discovery.record_probe(discovery.get_probe(source), target)
    assert discovery.links == {source: target}
    assert discovery.hosts == {}
    assert not any(discovery.expire_links() for _ in range(MAX_MISSED_PROBES))
    assert discovery.expire_links()


def test_frame_that_returns_on_another_port_is_a_loop():
    discovery = Discovery()
    assert not discovery.detect_loop(b"frame", Port(1, 1))
    assert not discovery.detect_loop(b"frame", Port(1, 1))
    assert discovery.detect_loop(b"frame\0\0", Port(2, 1))


def test_switch_with_too_many_hosts_evicts_only_its_own_oldest():
    discovery = Discovery()
    discovery.record_host(MAC_ADDRESS, Port(2, 1))
    for number in range(MAX_HOSTS):
        discovery.record_host(number.to_bytes(6), Port(1, 1))
    assert len(discovery.hosts) == MAX_HOSTS
    assert MAC_ADDRESS in discovery.hosts
    assert bytes(6) not in discovery.hosts
