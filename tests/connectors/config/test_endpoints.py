from pathlib import Path

import pytest

from connectors.config.endpoints import (
    get_history_server_endpoint,
    get_name_node_endpoint,
    get_resource_manager_endpoint,
)
from connectors.config.reader import SiteConf, load_site_conf
from connectors.history.mapreduce.server import HistoryServer
from simulator.errors import ClusterError, ConfigurationError

RM, HISTORY = "yarn.resourcemanager", "mapreduce.jobhistory"
HA_VALUES = {f"{RM}.ha.enabled": "true", f"{RM}.ha.rm-ids": "a, b", f"{RM}.hostname.a": "one"}


def create_site(values):
    return SiteConf(values, frozenset(), Path())


@pytest.mark.parametrize(
    ("get_endpoint", "values", "addresses"),
    [
        (get_resource_manager_endpoint, {f"{RM}.hostname": "one"}, ["one:8088"]),
        (
            get_resource_manager_endpoint,
            {f"{RM}.hostname": "one", "yarn.http.policy": "HTTPS_ONLY"},
            ["one:8090"],
        ),
        (get_resource_manager_endpoint, {f"{RM}.webapp.address": " http://one:1/ "}, ["one:1"]),
        (get_resource_manager_endpoint, {f"{RM}.webapp.address": "[::1]:1"}, ["[::1]:1"]),
        (
            get_resource_manager_endpoint,
            {f"{RM}.hostname": "${env.NO_SUCH_VARIABLE:-one}"},
            ["one:8088"],
        ),
        (
            get_resource_manager_endpoint,
            {**HA_VALUES, f"{RM}.webapp.address.b": "two:2"},
            ["one:8088", "two:2"],
        ),
        (get_history_server_endpoint, {f"{HISTORY}.address": "one:10020"}, ["one:19888"]),
        (
            get_name_node_endpoint,
            {"fs.defaultFS": "hdfs://one:8020/"},
            ["one:9870", "one:50070", "one:50071"],
        ),
        (
            get_name_node_endpoint,
            {"fs.defaultFS": "hdfs://one:8888"},
            ["one:50071", "one:9870", "one:50070"],
        ),
        (
            get_name_node_endpoint,
            {
                "fs.defaultFS": "hdfs://routers",
                "dfs.http.policy": "HTTPS_ONLY",
                "dfs.namenode.rpc-address.routers": "one:7777",
                "dfs.federation.router.rpc-address": "0.0.0.0:7777",
                "dfs.federation.router.https-address": "0.0.0.0:7778",
            },
            ["one:7778", "one:9871", "one:50470"],
        ),
        (
            get_name_node_endpoint,
            {
                "fs.defaultFS": "hdfs://main:8020",
                "dfs.ha.namenodes.main": "a,b",
                "dfs.namenode.http-address.main.a": "one:1",
                "dfs.namenode.http-address.main.b": "two:2",
            },
            ["one:1", "two:2"],
        ),
        (
            get_name_node_endpoint,
            {
                "fs.defaultFS": "hdfs://one",
                "dfs.http.policy": "HTTPS_ONLY",
                "dfs.namenode.https-address": "0.0.0.0:1",
            },
            ["one:1"],
        ),
    ],
)
def test_addresses_are_resolved(get_endpoint, values, addresses):
    assert get_endpoint(create_site(values)).addresses == addresses


@pytest.mark.parametrize("address", ["${unknown}:1", "ann:secret@one:1", "one:eighty", "one:99999"])
def test_invalid_address_error_names_the_setting(address):
    with pytest.raises(ConfigurationError, match=f"{RM}.webapp.address") as caught:
        get_resource_manager_endpoint(create_site({f"{RM}.webapp.address": address}))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("values", "setting"),
    [
        ({f"{HISTORY}.webapp.address": "0.0.0.0:19888"}, "webapp.address"),
        ({f"{HISTORY}.http.policy": "HTTPS_ONLY"}, "webapp.https.address"),
    ],
)
def test_wildcard_history_address_error_names_the_setting(values, setting):
    with pytest.raises(ClusterError, match=f"0.0.0.0. Set {HISTORY}.{setting}"):
        HistoryServer(create_site(values))


def test_vendor_site_files_give_their_configured_addresses(samples):
    for name in ("cloudera-manager-a", "cloudera-manager-b"):
        vendor_site = load_site_conf(samples / "conf" / name)
        for get_endpoint in (
            get_resource_manager_endpoint,
            get_history_server_endpoint,
            get_name_node_endpoint,
        ):
            assert set(get_endpoint(vendor_site).addresses) <= set(vendor_site.values.values())
