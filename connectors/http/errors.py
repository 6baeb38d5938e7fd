"""The errors of requests to Hadoop's web services."""

from simulator.errors import ClusterError


class RefusedError(ClusterError):
    """The service is up and answered with the HTTP error `status`, which a retry would repeat."""

    def __init__(self, cause: str, status: int = 0, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.status = status


class NotFoundError(RefusedError):
    """The service has no such file or application."""


class LoginError(ClusterError):
    """The service requires Kerberos, and there is no ticket that it accepts."""


class NoActiveError(ClusterError):
    """Every server of the service is standby."""


class AddressError(Exception):
    """One address of a service failed. WebService retries, and then raises a ClusterError.

    `cause` completes a sentence whose subject is the address.
    """

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint


class StandbyError(AddressError):
    """Another server is the active one, or will be soon."""


class NonRetryableError(AddressError):
    """A retry at this address would fail in the same way."""


class TicketError(NonRetryableError):
    """There is no Kerberos ticket, or this address rejects it."""
