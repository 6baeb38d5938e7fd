"""The interface between the OpenFlow server and a controller application."""

from typing import TYPE_CHECKING

from connectors.openflow.messages import ErrorMessage, PacketIn

if TYPE_CHECKING:
    from connectors.openflow.switch import Switch


class Application:
    """A controller application that ignores every event. Subclasses override what they need.

    All methods run on one thread. An exception from a method that takes a `switch` closes only
    that switch's connection.
    """

    async def run_background_tasks(self) -> None:
        """Run for the lifetime of the server. An exception stops the server."""

    async def manage_switch(self, switch: Switch) -> None:
        """Run after the handshake, until cancelled by a disconnect."""

    def handle_disconnect(self, switch: Switch) -> None:
        """Handle a closed connection, before `manage_switch` of the switch's next one."""

    def handle_packet_in(self, switch: Switch, packet: PacketIn) -> None:
        """Handle a packet that a rule sent to the controller."""

    def handle_port_change(self, switch: Switch, port: int, is_up: bool) -> None:
        """Handle a port that went up or down. A deleted port is down."""

    def handle_flow_removed(self, switch: Switch, cookie: int) -> None:
        """Handle the removal, by anyone, of a rule that `Switch.add_rule` added."""

    def handle_error(self, switch: Switch, error: ErrorMessage) -> None:
        """Handle an error that is not the reply to an awaited request."""
