"""Reads pcap and pcapng files through libpcap, and parses the headers of a batch at a time."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pcapy
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from simulator.errors import ConfigurationError

Array = NDArray[Any]

CAPTURE_MAGIC_NUMBERS = {
    number.to_bytes(4, byte_order)
    for number in (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A)
    for byte_order in ("big", "little")
}


class _LinkHeader(NamedTuple):
    size: int
    ether_type_offset: int | None = None


class _RawBatch(NamedTuple):
    data: bytes
    records: Array  # for each packet: seconds, microseconds, offset in `data`, captured length


_LINK_HEADERS = {  # by link type
    1: _LinkHeader(14, 12),  # Ethernet
    104: _LinkHeader(4, 2),  # Cisco HDLC
    113: _LinkHeader(16, 14),  # Linux cooked, from `tcpdump -i any`
    276: _LinkHeader(20, 0),  # Linux cooked, version 2
    **dict.fromkeys((0, 108), _LinkHeader(4)),  # BSD loopback
    **dict.fromkeys((12, 14, 101, 228, 229), _LinkHeader(0)),  # raw IP
}
_BATCH_SIZE = 8192
_ETHER_TYPE_IPV4 = 0x0800
_ETHER_TYPE_IPV6 = 0x86DD
_VLAN_TPIDS = (0x8100, 0x88A8, 0x9100)
_MAX_VLAN_TAGS = 3
_TCP_AND_UDP = (6, 17)
_IPV4_HEADER_SIZE = 20  # without options
_IPV6_HEADER_SIZE = 40
_KEY_SIZE = _IPV6_HEADER_SIZE
_PADDING = bytes(128)  # allows reading past a short last packet, which is then skipped
# These keep the version and the addresses of an IPv4 header, and of an IPv6 header.
_KEY_MASKS = np.zeros((2, _KEY_SIZE), np.uint8)
_KEY_MASKS[:, 0] = 0xF0
_KEY_MASKS[0, 12:20] = 0xFF
_KEY_MASKS[1, 8:40] = 0xFF


class CaptureReader:
    """Yields batches of times and rule keys. A key is an IP header with only the matched fields."""

    def __init__(self, path: Path, match_ports: bool) -> None:
        self.skipped_count = 0
        self.is_truncated = False
        self._path = str(path.absolute())
        self._match_ports = match_ports

    def __iter__(self) -> Iterator[tuple[Array, pa.Array]]:
        try:
            reader = pcapy.open_offline(self._path)
            link_header = _LINK_HEADERS.get(reader.datalink())
            if link_header is None:
                raise ConfigurationError(
                    f"unsupported link type {reader.datalink()}",
                    "Capture Ethernet, Linux cooked, loopback, Cisco HDLC or raw IP",
                )
            for batch in self._read_batches(reader):
                seconds, microseconds, offsets, lengths = batch.records.astype(int).T
                data = np.frombuffer(batch.data + _PADDING, np.uint8)
                keys, is_usable = self._extract_keys(data, offsets, lengths, link_header)
                self.skipped_count += int((~is_usable).sum())
                buffers = [None, pa.py_buffer(keys[is_usable])]
                rule_keys = pa.Array.from_buffers(pa.binary(_KEY_SIZE), is_usable.sum(), buffers)
                yield (seconds + microseconds / 1e6)[is_usable], rule_keys
        except pcapy.PcapError as error:
            raise ConfigurationError(f"libpcap cannot read the capture: {error}") from error

    def _read_batches(self, reader: Any) -> Iterator[_RawBatch]:
        batch_count = 0
        try:
            while (batch := _read_batch(reader, _BATCH_SIZE)).records.size:
                yield batch
                batch_count += 1
        except pcapy.PcapError as error:
            if "truncated" not in str(error):  # libpcap has no error code for it
                raise
            self.is_truncated = True
            # The failed batch is lost. Count its complete packets, and then read only those.
            reader = self._reopen_file(batch_count)
            packet_count = 0
            with suppress(pcapy.PcapError):
                while _read_batch(reader, 1).records.size:
                    packet_count += 1
            if packet_count:
                yield _read_batch(self._reopen_file(batch_count), packet_count)

    def _reopen_file(self, skipped_batch_count: int) -> Any:
        reader = pcapy.open_offline(self._path)
        for _ in range(skipped_batch_count):
            reader.next_batch(_BATCH_SIZE)
        return reader

    def _extract_keys(
        self, data: Array, offsets: Array, lengths: Array, link_header: _LinkHeader
    ) -> tuple[Array, Array]:
        """Return each packet's rule key, and whether it is IP and long enough to have one."""
        ip_offsets, may_be_ip = _find_network_layer(data, offsets, link_header)
        headers = sliding_window_view(data, _KEY_SIZE)[ip_offsets]
        versions = headers[:, 0] >> 4
        is_ipv6 = versions == 6
        keys = headers & _KEY_MASKS[is_ipv6.astype(int)]
        end_offsets = ip_offsets + np.where(is_ipv6, _IPV6_HEADER_SIZE, _IPV4_HEADER_SIZE)
        if self._match_ports:
            protocols = np.where(is_ipv6, headers[:, 6], headers[:, 9])
            is_fragment = ~is_ipv6 & (_read_uint16(data, ip_offsets + 6) & 0x3FFF > 0)
            has_ports = np.isin(protocols, _TCP_AND_UDP) & ~is_fragment
            header_sizes = np.where(is_ipv6, _IPV6_HEADER_SIZE, 4 * (headers[:, 0] & 15))
            port_offsets = ip_offsets + header_sizes
            # Bytes 1 to 5 of a key are otherwise unused, in both IP versions.
            keys[:, 1] = protocols
            port_bytes = sliding_window_view(data, 4)[port_offsets]
            keys[:, 2:6] = np.where(has_ports[:, None], port_bytes, 0)
            end_offsets = np.where(has_ports, port_offsets + 4, end_offsets)
        is_ip = may_be_ip & (is_ipv6 | (versions == 4))
        return keys, is_ip & (end_offsets <= offsets + lengths)


def _read_batch(reader: Any, packet_count: int) -> _RawBatch:
    data, records = reader.next_batch(packet_count)
    return _RawBatch(data, np.frombuffer(records, np.uint32).reshape(-1, 4))


def _find_network_layer(
    data: Array, offsets: Array, link_header: _LinkHeader
) -> tuple[Array, Array]:
    """Return the offset of each packet's network layer, and whether that may be IP."""
    network_offsets = offsets + link_header.size
    if link_header.ether_type_offset is None:
        return network_offsets, np.ones(len(offsets), bool)
    ether_types = _read_uint16(data, offsets + link_header.ether_type_offset)
    for _ in range(_MAX_VLAN_TAGS):
        tagged_indices = np.flatnonzero(np.isin(ether_types, _VLAN_TPIDS, kind="sort"))
        if not tagged_indices.size:
            break
        ether_types[tagged_indices] = _read_uint16(data, network_offsets[tagged_indices] + 2)
        network_offsets[tagged_indices] += 4
    return network_offsets, (ether_types == _ETHER_TYPE_IPV4) | (ether_types == _ETHER_TYPE_IPV6)


def _read_uint16(data: Array, offsets: Array) -> Array:
    return np.asarray(data[offsets].astype(int) << 8 | data[offsets + 1])
