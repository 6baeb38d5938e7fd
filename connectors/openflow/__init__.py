"""The controller side of OpenFlow 1.3: os-ken's messages on an asyncio server."""

from connectors.openflow.application import Application
from connectors.openflow.messages import (
    ALL_COOKIE_BITS,
    CONTROLLER_PORT,
    FLOOD_PORT,
    LOCAL_PORT,
    ErrorMessage,
    PacketIn,
    Rule,
    RuleStats,
)
from connectors.openflow.server import run_server, serve_switches
from connectors.openflow.switch import Switch

__all__ = [
    "ALL_COOKIE_BITS",
    "CONTROLLER_PORT",
    "FLOOD_PORT",
    "LOCAL_PORT",
    "Application",
    "ErrorMessage",
    "PacketIn",
    "Rule",
    "RuleStats",
    "Switch",
    "run_server",
    "serve_switches",
]
