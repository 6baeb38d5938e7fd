"""Runs the checks, each after those that it depends on have passed."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from connectors.config.reader import SiteConf, load_site_conf
from connectors.http import credentials, kerberos
from simulator.errors import ConfigurationError, MrtuneError
from tuner.doctor import cluster_checks, local_checks
from tuner.doctor.check import Check, DoctorReport, Service, Status
from tuner.doctor.deadline import Deadline
from tuner.doctor.server_checks import ServiceProbe
from tuner.doctor.site_checks import (
    ENDPOINT_GETTERS,
    check_address,
    check_site_files,
    read_used_settings,
)

if TYPE_CHECKING:
    from tuner.service.config import Config

TIMEOUT_S = 5.0  # so that the command ends within 10 s, even with a slow start

ClusterCheck = Callable[[str, SiteConf], Check]

_KERBEROS = "Kerberos"
_HISTORY_FILES = "history files"
# The checks that need each service, by name.
DEPENDENT_CHECKS: dict[Service, dict[str, ClusterCheck]] = {
    Service.RESOURCE_MANAGER: {"capacity": cluster_checks.check_capacity},
    Service.HISTORY_SERVER: {"job access": cluster_checks.check_job_access},
    Service.NAME_NODE: {
        "home folder": cluster_checks.check_home_directory,
        _HISTORY_FILES: cluster_checks.check_history_files,
    },
}


def run_checks(offline: bool, config_file: Path | None = None) -> DoctorReport:
    """Check the site files and, unless `offline`, the cluster.

    With the daemon's `config_file`, the checks are of its cluster, its login and its directories.
    """
    try:
        config = _load_daemon_config(config_file) if config_file else None
        credentials.get_credentials().check()
    except MrtuneError as error:
        return _build_fatal_report("configuration", error)
    try:
        site = load_site_conf(config.hadoop_conf_dir if config else None)
        settings = read_used_settings(site)
    except MrtuneError as error:
        return _build_fatal_report("site files", error)

    checks = []
    if config:
        checks.append(Check("configuration", Status.OK, f"{config_file} is valid"))
    checks += check_site_files(site, settings, offline)
    if config:
        checks.append(local_checks.check_state_directory())
        checks += local_checks.check_daemon_directories(config)
    elif not offline:
        checks += [local_checks.check_state_directory(), local_checks.check_hadoop_command()]
    address_checks = {service: check_address(service, site) for service in Service}
    checks += address_checks.values() if offline else _check_cluster(site, address_checks)
    return DoctorReport(checks, settings)


def _load_daemon_config(path: Path) -> Config:
    """Return the daemon's configuration, and log in as the daemon would."""
    from tuner.service.config import load_config  # slow to import

    config = load_config(path)
    credentials.set_credentials(config.credentials)
    return config


def _build_fatal_report(name: str, error: MrtuneError) -> DoctorReport:
    check = Check.from_error(name, error, "Correct that, and run this again")
    return DoctorReport([replace(check, exit_code=ConfigurationError.exit_code)], {})


def _check_cluster(site: SiteConf, address_checks: Mapping[Service, Check]) -> Iterator[Check]:
    deadline = Deadline(TIMEOUT_S)
    needs_ticket = site.secured or credentials.get_credentials().keytab
    login = deadline.submit(_check_login) if needs_ticket else None
    probes = {
        service: ServiceProbe(service, ENDPOINT_GETTERS[service](site), deadline)
        for service, check in address_checks.items()
        if check.status == Status.OK
    }
    futures = {
        name: deadline.submit(partial(_run_if_available, probe, name, check, site))
        for service, probe in probes.items()
        for name, check in DEPENDENT_CHECKS[service].items()
    }
    if login:
        try:
            yield deadline.get_result(login, "the KDC")
        except MrtuneError as error:
            yield Check.from_error(_KERBEROS, error, "Check the KDC in krb5.conf")
    for service, address_check in address_checks.items():
        if service in probes:
            yield probes[service].build_check()
            for name in DEPENDENT_CHECKS[service]:
                yield _await_dependent_check(
                    name, futures[name], service, probes[service], deadline
                )
        elif service == Service.NAME_NODE:  # the one service that mrtune can work without
            yield address_check
        else:
            yield replace(address_check, status=Status.FAILED)


def _check_login() -> Check:
    return Check(_KERBEROS, Status.OK, f"there is a valid ticket for {kerberos.get_principal()}")


def _run_if_available(
    probe: ServiceProbe, name: str, check: ClusterCheck, site: SiteConf
) -> Check | None:
    return check(name, site) if probe.is_available() else None


def _await_dependent_check(
    name: str,
    future: Future[Check | None],
    service: Service,
    probe: ServiceProbe,
    deadline: Deadline,
) -> Check:
    skipped = Check(name, Status.SKIPPED, f"it needs the {service}")
    if not probe.is_available():
        return skipped
    if not deadline.wait_for(future):
        # The service is up, and other commands have longer timeouts.
        fix = f"Try again when the {service} is less busy"
        if name == _HISTORY_FILES:
            fix += ", and check the DataNodes' web ports"
        return Check(name, Status.WARNING, f"timed out after {deadline.timeout_s:g} s", fix)
    try:
        return future.result() or skipped
    except MrtuneError as error:
        return Check.from_error(name, error, f"See the log of the {service}")
