"""Sends one request to every configured server of a service."""

from dataclasses import replace
from functools import partial
from http import HTTPStatus

from connectors.config.endpoints import Endpoint
from connectors.hdfs.client import uses_pydoop
from connectors.hdfs.transport import WEBHDFS_ENABLED_KEY
from connectors.http.addresses import get_host, is_wildcard
from connectors.http.client import WebService
from connectors.http.errors import NoActiveError, RefusedError
from simulator.errors import ClusterError, MrtuneError
from tuner.doctor.check import Check, Service, Status
from tuner.doctor.deadline import Deadline

# The path and query of a request that only the active server answers, and a key of its reply.
_PROBE_REQUESTS = {
    Service.RESOURCE_MANAGER: ("/ws/v1/cluster/metrics", {}, "clusterMetrics"),
    Service.HISTORY_SERVER: ("/ws/v1/history/info", {}, "historyInfo"),
    Service.NAME_NODE: ("/webhdfs/v1/", {"op": "GETFILESTATUS"}, "FileStatus"),
}


class ServiceProbe:
    """Starts the requests on construction, one thread for each address of `endpoint`."""

    def __init__(self, service: Service, endpoint: Endpoint, deadline: Deadline) -> None:
        self._service = service
        self._endpoint = endpoint
        self._deadline = deadline
        self._replies = {
            address: deadline.submit(partial(self._probe_address, address))
            for address in endpoint.addresses
            if not is_wildcard(address)
        }

    def is_available(self) -> bool:
        """Return True as soon as one server has answered as the active one."""
        return self._deadline.wait_for_any_success(self._replies.values())

    def build_check(self) -> Check:
        setting = self._endpoint.setting
        states, errors = self._collect_replies()
        redundant_prefix = f"cannot use {self._endpoint.name}: "
        causes = [error.cause.removeprefix(redundant_prefix) for error in errors]
        default_fix = f"Check that it runs, and check {setting}"
        fix = ". ".join(dict.fromkeys(error.hint or default_fix for error in errors))
        detail = "; ".join([*states, *causes])
        check = Check(self._service, Status.OK, detail, fix, exit_code=ClusterError.exit_code)
        if not self.is_available():
            fix = fix or f"Make one active, or add the active one to {setting}"
            return replace(check, status=Status.FAILED, fix=fix)
        return replace(check, status=Status.WARNING) if errors else check

    def _collect_replies(self) -> tuple[list[str], list[MrtuneError]]:
        """Return the state of each server that answered, and the errors of the others."""
        states = {}
        errors = {}
        for address, reply in self._replies.items():
            try:
                states[address] = self._deadline.get_result(reply, address)
            except NoActiveError:
                states[address] = f"{address} is standby"
            except MrtuneError as error:
                errors[address] = error
        if self._has_guessed_ports():
            live_hosts = set(map(get_host, states))
            for address in list(errors):
                if get_host(address) in live_hosts:
                    del errors[address]
        return list(states.values()), list(errors.values())

    def _has_guessed_ports(self) -> bool:
        """Return whether several default ports are tried on each host, of which one can answer."""
        site = self._endpoint.site
        is_configured = any(key.startswith(self._endpoint.setting) for key in site.values)
        return self._service == Service.NAME_NODE and not is_configured

    def _probe_address(self, address: str) -> str:
        """Return a description of the active server at `address`, or raise."""
        path, query, reply_key = _PROBE_REQUESTS[self._service]
        web_service = WebService(*self._endpoint._replace(addresses=[address]))
        try:
            reply = web_service.get_json(path, query, once=True)
        except RefusedError as error:
            if self._service != Service.NAME_NODE or error.status != HTTPStatus.NOT_FOUND:
                raise
            if not uses_pydoop(self._endpoint.site):
                raise ClusterError(
                    f"{address} serves no WebHDFS",
                    f"Check {self._endpoint.setting}, or install pydoop and "
                    f"set {WEBHDFS_ENABLED_KEY} to "
                    "false",
                ) from None
            return f"{address} answers, and pydoop replaces its WebHDFS"
        if reply_key not in reply:
            raise ClusterError(f"{address} is some other service")
        protocols = []
        if self._endpoint.tls:
            protocols.append("TLS")
        if web_service.uses_kerberos:
            protocols.append("Kerberos")
        if protocols:
            return f"{address} answers, with {' and '.join(protocols)}"
        return f"{address} answers"
