"""Builders of frames and capture files."""

import struct
from ipaddress import ip_address

ARP_PAYLOAD = b"\x08\x06" + bytes(46)
BROADCAST_ADDRESS = "ff:ff:ff:ff:ff:ff"
MAC_1 = "02:00:00:00:00:01"
MAC_2 = "02:00:00:00:00:02"


def build_ip_packet(source, destination, ports=(1000, 2000), protocol=17, fragment=0, options=b""):
    """Return an IPv4 or IPv6 packet whose payload is valid as both UDP and TCP."""
    source = ip_address(source)
    destination = ip_address(destination)
    segment = struct.pack("!HHHH", *ports, 28, 0) + bytes(4) + b"\x50" + bytes(15)
    if source.version == 6:
        header = struct.pack("!IHBB", 6 << 28, len(segment), protocol, 64)
    else:
        word_count = 5 + len(options) // 4
        length = 20 + len(options) + len(segment)
        header = struct.pack("!BxHxxHBBxx", 0x40 | word_count, length, fragment, 64, protocol)
    return header + source.packed + destination.packed + options + segment


def add_ether_type(ip_packet, vlan_ids=()):
    """Return `ip_packet` preceded by its VLAN tags and EtherType."""
    tags = b"".join(struct.pack("!HH", 0x8100, vlan_id) for vlan_id in vlan_ids)
    ether_type = b"\x86\xdd" if ip_packet[0] >> 4 == 6 else b"\x08\x00"
    return tags + ether_type + ip_packet


def build_frame(payload, source=MAC_1, destination=MAC_2):
    """Return an Ethernet frame. `payload` starts with the EtherType."""
    return bytes.fromhex((destination + source).replace(":", "")) + payload


def build_rule_frame(rule_id):
    """Return a frame whose pair of IP addresses is unique to `rule_id`."""
    return build_frame(add_ether_type(build_ip_packet("192.0.2.1", 0xC612_0000 + rule_id)))


def build_pcap(frames, times_s=None, link_type=1, byte_order="<"):
    parts = [struct.pack(f"{byte_order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)]
    for time_s, frame in zip(times_s or range(len(frames)), frames, strict=True):
        timestamp = divmod(round(time_s * 1e6), 10**6)
        parts += [struct.pack(f"{byte_order}IIII", *timestamp, len(frame), len(frame)), frame]
    return b"".join(parts)


def build_pcapng(frames):
    """Return a capture with one frame a second."""
    section_header = _build_block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    interface_description = _build_block(1, struct.pack("<HHI", 1, 0, 65535))
    blocks = [section_header, interface_description]
    for index, frame in enumerate(frames):
        timestamp = divmod(index * 10**6, 2**32)
        header = struct.pack("<IIIII", 0, *timestamp, len(frame), len(frame))
        blocks.append(_build_block(6, header + frame))
    return b"".join(blocks)


def _build_block(block_type, body):
    body += bytes(-len(body) % 4)
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", block_type) + length + body + length
