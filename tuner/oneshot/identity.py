"""Recognizes the same exact command in a later tuning, without storing its command line.

Both digests are stored formats. They are stricter than those of `run`, for which other dates and
input paths are still the same job: `tune` compares runs on the same input only.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from connectors.config.reader import SiteConf
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import get_string
from simulator.hadoop.mapreduce import keys
from tuner.wrapper.fingerprint import CODE_SUFFIXES, find_named_files

_CLUSTER_KEY = re.compile(
    r"fs\.defaultFS|yarn\.resourcemanager\.(cluster-id|(hostname|address)(\.[\w-]+)?)"
)
_LOOPBACK_URL = re.compile(r"\w+://(localhost|127\.[\d.]+|\[::1\])(:|/|$)")


def compute_command_id(command: Sequence[str], site: SiteConf, salt: bytes) -> str:
    """Return a digest of `command`, its cluster, its user, and the directory of its files."""
    user = (os.getuid(), os.environ.get("HADOOP_USER_NAME"))
    has_relative_files = not all(map(os.path.isabs, find_named_files(command)))
    directory = os.getcwd() if has_relative_files else None
    identity = json.dumps([list(command), _identify_cluster(site), user, directory])
    # A slow hash, since a password may be the only unknown part of a command line.
    return hashlib.scrypt(identity.encode(), salt=salt, n=2**13, r=8, p=1, dklen=6).hex()


def compute_tuning_context(command: Sequence[str], site: SiteConf, cluster: Cluster) -> str:
    """Return a digest of the site's settings, the node sizes and the code of `command`."""
    node_sizes = sorted({(node.memory_mb, node.vcores) for node in cluster.nodes})
    conf = (keys.filter_context_keys(site.values), sorted(site.finals))
    code_paths = [Path(name) for name in find_named_files(command) if name.endswith(CODE_SUFFIXES)]
    code_versions = sorted((path.stat().st_size, path.stat().st_mtime_ns) for path in code_paths)
    facts = (conf, node_sizes, cluster.hadoop_version, code_versions)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _identify_cluster(site: SiteConf) -> dict[str, str] | str:
    if _LOOPBACK_URL.match(get_string(site.values, "fs.defaultFS")):
        return str(site.directory.resolve())  # a sandbox has new ports after each start
    cluster_keys = sorted(filter(_CLUSTER_KEY.fullmatch, site.values))
    return {key: get_string(site.values, key) for key in cluster_keys}
