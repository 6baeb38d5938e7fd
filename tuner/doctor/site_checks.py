"""Checks that need only the site files."""

from collections.abc import Iterator, Mapping

from connectors.config import endpoints
from connectors.config.hadoop_defaults import DEFAULTS
from connectors.config.reader import SiteConf
from connectors.http.addresses import is_wildcard
from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.redaction import redact_secrets
from tuner.doctor.check import Check, Service, Status
from tuner.doctor.limit_checks import check_configured_limits, check_job_settings

ENDPOINT_GETTERS = {
    Service.RESOURCE_MANAGER: endpoints.get_resource_manager_endpoint,
    Service.HISTORY_SERVER: endpoints.get_history_server_endpoint,
    Service.NAME_NODE: endpoints.get_name_node_endpoint,
}
# The keys that mrtune reads. Release markers serve only to date a job's history.
USED_KEYS = {
    *keys.ALLOWED_KEYS - keys.RELEASE_MARKERS.keys(),
    *DEFAULTS,
    keys.TAGS,
    "yarn.resourcemanager.ha.rm-ids",
}
_BOOLEANS = ("true", "false")
_PER_SERVER_KEY_PREFIXES = (
    "yarn.resourcemanager.hostname.",
    "yarn.resourcemanager.address.",
    "yarn.resourcemanager.webapp.address.",
    "yarn.resourcemanager.webapp.https.address.",
    "dfs.namenode.rpc-address",
    "dfs.namenode.http-address",
    "dfs.namenode.https-address",
    "dfs.ha.namenodes.",
)


def read_used_settings(site: SiteConf) -> dict[str, str]:
    """Return each key that mrtune uses as Hadoop would read it, with secrets hidden."""
    used_keys = USED_KEYS | {key for key in site.values if key.startswith(_PER_SERVER_KEY_PREFIXES)}
    values = {key: site.read(key, hide_secrets=True) for key in sorted(used_keys)}
    return {key: redact_secrets(value) for key, value in values.items() if value is not None}


def check_site_files(site: SiteConf, settings: Mapping[str, str], offline: bool) -> Iterator[Check]:
    """Yield the checks of `settings`. Unless `offline`, YARN's limits are left to YARN."""
    yield Check("site files", Status.OK, f"{len(site.values)} settings in {site.directory}")
    for key, file_name in site.undone.items():
        detail = f"{key} is set in a file where Hadoop's own default overrides it"
        yield Check("ignored setting", Status.WARNING, detail, f"Move it to {file_name}")
    if (framework := site.get("mapreduce.framework.name")) != "yarn":
        detail = f"mapreduce.framework.name is {framework}, so jobs may not run on YARN"
        yield Check("framework", Status.WARNING, detail, "Set it to yarn in mapred-site.xml")
    for key, default in DEFAULTS.items():
        if default in _BOOLEANS and settings[key].strip().lower() not in _BOOLEANS:
            detail = f"Hadoop takes {key} as unset, since it is {settings[key]!r}"
            yield Check("ignored value", Status.WARNING, detail, "Write true or false")
    try:
        yield from check_job_settings(settings)
        if offline:
            yield from check_configured_limits(site, settings)
    except ConfigurationError as error:
        yield Check.from_error("values", error, "Write a plain number, with no unit")
    if final_keys := sorted(site.finals & {parameter.key for parameter in PARAMETERS.values()}):
        detail = f"no job can change {', '.join(final_keys)}"
        yield Check("final settings", Status.WARNING, detail, "To have them tuned, remove <final>")


def check_address(service: Service, site: SiteConf) -> Check:
    """Return whether the site files give `service` an address. No connection is made."""
    default_fs = site.get("fs.defaultFS")
    if service == Service.NAME_NODE and not default_fs.startswith("hdfs://"):
        return Check(
            service,
            Status.WARNING,
            f"fs.defaultFS is {redact_secrets(default_fs)}, so there is no HDFS for {{output}}",
            "Tune with --repeatable, or set fs.defaultFS in core-site.xml",
        )
    try:
        endpoint = ENDPOINT_GETTERS[service](site)
    except ConfigurationError as error:
        return Check.from_error(service, error, "Write it as host:port")
    scheme = "https" if endpoint.tls else "http"
    urls = [f"{scheme}://{address}" for address in endpoint.addresses if not is_wildcard(address)]
    if urls:
        return Check(service, Status.OK, ", ".join(urls))
    # A directory that does not mention a service may be a partial copy of the real one.
    status = Status.FAILED if endpoint.setting in site.values else Status.WARNING
    fix = f"Set {endpoint.setting} to the server's host and port"
    return Check(service, status, "its address is left at 0.0.0.0", fix)
