"""Opens the target that a command line or a change record names."""

import getpass
import os
import sys
from pathlib import Path

from connectors.cluster_defaults import Address, SiteFilesAddress, Target
from connectors.cluster_defaults.cloudera import ClouderaManager
from connectors.cluster_defaults.cloudera_api import parse_base_url
from connectors.cluster_defaults.site_files import SiteFiles
from simulator.errors import ConfigurationError


def open_target(address: Address) -> Target:
    if isinstance(address, SiteFilesAddress):
        return SiteFiles(Path(address.directory))
    url = parse_base_url(address.url)
    user = os.environ.get("MRTUNE_CM_USER")
    password = os.environ.get("MRTUNE_CM_PASSWORD")
    if user and not password and sys.stdin.isatty():
        password = getpass.getpass(f"Password of {user}: ")
    if not user or not password:
        raise ConfigurationError(
            "Cloudera Manager needs a login", "Set MRTUNE_CM_USER and MRTUNE_CM_PASSWORD"
        )
    return ClouderaManager(url, (user, password), address.cluster)
