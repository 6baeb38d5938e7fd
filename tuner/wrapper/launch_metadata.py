"""The stamp: what a launch tells the daemon through the job's configuration and history."""

from __future__ import annotations

import hashlib
import json
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from simulator.hadoop.enums import StrEnum
from tuner.wrapper.proposal import SettingsProposal, require
from tuner.wrapper.settings_file import PARSE_ERRORS, check_ids

# These risk only the job's own output or memory. Those that affect other tenants are the
# operator's to grant.
OWNER_PERMISSIONS = ("splits", "reducers", "combine", "spills", "uber", "shrink")
MAX_TEXT_LENGTH = 200
VIA_HIVE = " via hive"  # suffix of `LaunchMetadata.user` when the command is beeline

_MAX_BYTES_PER_CHARACTER = 4
_OPTIONAL_FIELDS = ("verified", "origin")  # last first; the 0.4.0 daemon rejects both


class Origin(StrEnum):
    """The mrtune command that launched a job."""

    RUN = "run"
    TUNE = "tune"
    VALIDATE = "validate"


def compute_digest(*parts: object) -> str:
    """Return 12 hexadecimal digits of the SHA-256 of `parts` as JSON."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


class LaunchMetadata(NamedTuple):
    """One launch of a command. It is stored as a JSON array, so new fields go at the end."""

    launch: str  # random id of this launch
    user: str
    command: str  # digest of the name, or else of the stable parts of the command line
    context: str  # digest of the code, the site configuration and `allow`
    name: str = ""
    allow: tuple[str, ...] = ()
    proposal: SettingsProposal = SettingsProposal()
    note: str = ""  # why the published settings were not applied
    failed: LaunchMetadata | None = None  # an earlier launch that failed with tuned settings
    fails_untuned: bool = False  # set on `failed`: the next launch also failed, without them
    origin: Origin = Origin.RUN
    verified: tuple[str, ...] = ()  # owner permissions that equal output has justified

    @property
    def job_id(self) -> str:
        return compute_digest(self.user, self.command)

    @property
    def tag(self) -> str:
        return f"mrtune-{self.launch}"

    def to_text(self) -> str:
        """Return percent-encoded JSON, which Hadoop does not expand and redaction leaves intact."""
        return quote(json.dumps(self._to_json(), separators=(",", ":")), safe=",[]")

    @classmethod
    def from_text(cls, text: str) -> LaunchMetadata | None:
        """Parse untrusted `text` from a job's configuration. Return None if it is invalid."""
        try:
            return cls._from_json(json.loads(unquote(text)))
        except PARSE_ERRORS:
            return None

    def _to_json(self) -> list[Any]:
        fields = self._asdict()
        if self.failed:
            fields["failed"] = self.failed._to_json()
        for name in _OPTIONAL_FIELDS:
            if fields[name] != self._field_defaults[name]:
                break
            del fields[name]
        return list(fields.values())

    @classmethod
    def _from_json(cls, fields: Any) -> LaunchMetadata:
        stamp = cls(*fields)
        check_ids(stamp.launch, stamp.command, stamp.context)
        max_bytes = _MAX_BYTES_PER_CHARACTER * MAX_TEXT_LENGTH
        for text in (stamp.user, stamp.name, stamp.note):
            require(len(str.encode(text)) <= max_bytes, f"a text field exceeds {max_bytes} bytes")
        permissions = {*stamp.allow, *stamp.verified}
        require(permissions <= set(OWNER_PERMISSIONS), "a permission is not the job owner's")
        return stamp._replace(
            allow=tuple(stamp.allow),
            proposal=SettingsProposal.from_json(stamp.proposal),
            failed=cls._from_json(stamp.failed) if stamp.failed else None,
            origin=Origin(stamp.origin),
            verified=tuple(stamp.verified),
        )
