"""Finds the addresses of Hadoop's web services in the site files."""

import re
from typing import NamedTuple

from connectors.config.reader import SiteConf
from connectors.http.addresses import get_host, get_port, is_wildcard
from simulator.errors import ConfigurationError
from simulator.hadoop.redaction import redact_secrets

_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
_ROUTER_PREFIX = "dfs.federation.router"
_DEFAULT_ROUTER_RPC_PORT = "8888"


class Endpoint(NamedTuple):
    """The arguments of a WebService."""

    name: str
    addresses: list[str]
    setting: str  # the key that configures the addresses
    tls: bool
    site: SiteConf


def get_resource_manager_endpoint(site: SiteConf) -> Endpoint:
    prefix = "yarn.resourcemanager"
    tls = _is_https_only(site, "yarn.http.policy")
    key = f"{prefix}.webapp.https.address" if tls else f"{prefix}.webapp.address"
    is_ha = site.get(f"{prefix}.ha.enabled").lower() == "true"
    suffixes = _get_id_suffixes(site, f"{prefix}.ha.rm-ids") if is_ha else [""]
    addresses = []
    for suffix in suffixes:
        fallback_hosts = [site.get(f"{prefix}.{name}{suffix}") for name in ("hostname", "address")]
        default_port = "8090" if tls else "8088"
        addresses += _resolve_addresses(site, key + suffix, fallback_hosts, [default_port])
    return Endpoint("the ResourceManager", addresses, f"{key}.ID" if is_ha else key, tls, site)


def get_history_server_endpoint(site: SiteConf) -> Endpoint:
    prefix = "mapreduce.jobhistory"
    tls = _is_https_only(site, f"{prefix}.http.policy")
    key = f"{prefix}.webapp.https.address" if tls else f"{prefix}.webapp.address"
    default_port = "19890" if tls else "19888"
    addresses = _resolve_addresses(site, key, [site.get(f"{prefix}.address")], [default_port])
    return Endpoint("the JobHistory Server", addresses, key, tls, site)


def get_name_node_endpoint(site: SiteConf) -> Endpoint:
    """Return the NameNodes or Routers of fs.defaultFS."""
    authority = site.get("fs.defaultFS").partition("://")[2].partition("/")[0]
    nameservice = find_nameservice(site, authority) or authority
    tls = _is_https_only(site, "dfs.http.policy")
    key = "dfs.namenode.https-address" if tls else "dfs.namenode.http-address"
    addresses = []
    for id_suffix in _get_id_suffixes(site, f"dfs.ha.namenodes.{nameservice}"):
        suffix = f".{nameservice}{id_suffix}"
        rpc_address = site.get(f"dfs.namenode.rpc-address{suffix}")
        addresses += _resolve_addresses(
            site,
            key + suffix if site.get(key + suffix) else key,
            [rpc_address, authority],
            _guess_web_hdfs_ports(site, rpc_address or authority, tls),
        )
    return Endpoint("the NameNode", addresses, key, tls, site)


def find_nameservice(site: SiteConf, authority: str) -> str | None:
    """Return the nameservice in the `authority` of an hdfs:// URL, or None if it names a host.

    Hadoop ignores a port after a nameservice.
    """
    name = authority.removesuffix(f":{get_port(authority)}")
    is_configured = any(
        site.get(f"{prefix}.{name}") for prefix in ("dfs.ha.namenodes", "dfs.namenode.rpc-address")
    )
    return name if is_configured else None


def _guess_web_hdfs_ports(site: SiteConf, rpc_address: str, tls: bool) -> list[str]:
    """Return the default web ports of a Hadoop 3 NameNode, a Hadoop 2 NameNode and a Router."""
    name_node_ports = ["9871", "50470"] if tls else ["9870", "50070"]
    router_key = f"{_ROUTER_PREFIX}.https-address" if tls else f"{_ROUTER_PREFIX}.http-address"
    router_port = get_port(site.get(router_key)) or ("50072" if tls else "50071")
    router_rpc_port = get_port(site.get(f"{_ROUTER_PREFIX}.rpc-address"))
    # A Router often shares its host with a NameNode, which serves a different namespace.
    if get_port(rpc_address) == (router_rpc_port or _DEFAULT_ROUTER_RPC_PORT):
        return [router_port, *name_node_ports]
    return [*name_node_ports, router_port]


def _is_https_only(site: SiteConf, policy_key: str) -> bool:
    return site.get(policy_key).upper() == "HTTPS_ONLY"


def _get_id_suffixes(site: SiteConf, ids_key: str) -> list[str]:
    """Return `.ID` for each HA server that `ids_key` lists, or one empty suffix."""
    return [f".{server_id}" for server_id in site.get(ids_key).replace(",", " ").split()] or [""]


def _resolve_addresses(
    site: SiteConf, key: str, fallback_hosts: list[str], default_ports: list[str]
) -> list[str]:
    """Return the candidates for the web address in `key`.

    As in Hadoop's clients, a wildcard or missing host is replaced, by the first of `fallback_hosts`
    that is no wildcard.
    """
    # Some installers write a URL here, which Hadoop accepts.
    web_address = site.get(key).rpartition("://")[2].rstrip("/") if key in site.values else ""
    candidates = (web_address, *fallback_hosts)
    address = next((candidate for candidate in candidates if not is_wildcard(candidate)), "")
    if address and not (_ADDRESS.fullmatch(address) and int(get_port(address) or 0) < 2**16):
        redacted = redact_secrets(f"://{address}").removeprefix("://")
        raise ConfigurationError(f"{key} resolves to {redacted!r}, which is not a host and port")
    host = get_host(address)
    if ":" in host:
        host = f"[{host}]"
    ports = [get_port(web_address)] if get_port(web_address) else default_ports
    return [f"{host}:{port}" for port in ports]
