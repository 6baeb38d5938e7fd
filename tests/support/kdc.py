"""A private Kerberos KDC on loopback, which needs no root."""

import os
import shutil
import subprocess

from tests.support.programs import run_program
from tests.support.waiting import wait_until

REALM = "MRTUNE.TEST"


class Kdc:
    def __init__(self, directory, port, environment):
        self.directory = directory
        self.conf = directory / "krb5.conf"
        self.conf.write_text(f"""\
[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
[realms]
{REALM} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {directory}/database
  key_stash_file = {directory}/stash
}}
[logging]
kdc = FILE:{directory}/kdc.log
""")
        self._path = f"{os.environ['PATH']}:/usr/sbin"
        assert shutil.which("kadmin.local", path=self._path), "`make system-packages` adds a KDC"
        conf = dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(self.conf))
        self._environment = {**environment, **conf, "PATH": self._path}
        run_program(["kdb5_util", "create", "-s", "-P", "master"], env=self._environment)
        self._process = subprocess.Popen(
            ["krb5kdc", "-n"], env=self._environment, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: "commencing operation" in self._read_log())

    def add_principals(self, *names, ticket_lifetime_s=86_400):
        """Add the principals `names`, and return their keytab, which is named after the first."""
        keytab = self.get_keytab_path(names[0])
        for name in names:
            for query in (
                f"addprinc -randkey -maxlife {ticket_lifetime_s}s {name}",
                f"ktadd -k {keytab} {name}",
            ):
                run_program(["kadmin.local", "-p", "admin", "-q", query], env=self._environment)
        return keytab

    def get_keytab_path(self, name):
        return self.directory / f"{name.replace('/', '-')}.keytab"

    def run_kinit(self, name):
        """Log the principal `name` in, and return its ticket cache."""
        cache = self.get_keytab_path(name).with_suffix(".cache")
        run_program(
            ["kinit", "-kt", self.get_keytab_path(name), "-c", cache, name], env=self._environment
        )
        return cache

    def count_logins(self, name):
        lines = self._read_log().splitlines()
        return sum("AS_REQ" in line and "ISSUE" in line and f" {name}@" in line for line in lines)

    def _read_log(self):
        log = self.directory / "kdc.log"
        return log.read_text() if log.exists() else ""
