"""The sandbox's site files, extended with Kerberos, TLS and high availability."""

from connectors.config.reader import read_properties
from connectors.config.writer import write_settings
from connectors.sandbox.site_files import write_site_files
from tests.support.certificates import STORE_PASSWORD
from tests.support.kdc import REALM

ADMIN = "hadoop/localhost"
COOKIE_LIFETIME_S = 3
HA_IDS = ("one", "two")
FAST_STARTUP_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def write_secured_site(layout, ports, classpath, kdc, certificates):
    """Write the site files, and return the JVM options that every Hadoop process needs."""
    write_site_files(layout, ports, classpath, nodes=1)

    def allocate_addresses(*keys):
        return {key: f"localhost:{ports.get_port(key)}" for key in keys}

    def build_login_settings(prefix, principal="principal", keytab="keytab"):
        return {
            f"{prefix}.{principal}": f"{ADMIN}@{REALM}",
            f"{prefix}.{keytab}": kdc.get_keytab_path(ADMIN),
        }

    jvm_options = f"{FAST_STARTUP_JVM_OPTIONS} -Djava.security.krb5.conf={kdc.conf}"
    (layout.root / "secret").write_text("signs the cookies")
    overlays = {
        "core-site": {
            "fs.defaultFS": "hdfs://main",
            "hadoop.security.authentication": "kerberos",
            "hadoop.user.group.static.mapping.overrides": (
                "hadoop=hadoop;ann=;bob=;tuner=;shortlived="
            ),
            "hadoop.http.filter.initializers": (
                "org.apache.hadoop.security.AuthenticationFilterInitializer"
            ),
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
            "hadoop.http.authentication.kerberos.keytab": kdc.get_keytab_path(ADMIN),
            "hadoop.http.authentication.signature.secret.file": layout.root / "secret",
            "hadoop.http.authentication.token.validity": COOKIE_LIFETIME_S,
        },
        "hdfs-site": {
            "dfs.nameservices": "main",
            "dfs.ha.namenodes.main": ",".join(HA_IDS),
            **allocate_addresses(
                "dfs.datanode.https.address",
                *(f"dfs.namenode.{k}-address.main.{n}" for k in ("rpc", "https") for n in HA_IDS),
            ),
            "dfs.namenode.name.dir": f"file://{layout.hdfs}/name-${{dfs.ha.namenode.id}}",
            "dfs.namenode.shared.edits.dir": f"file://{layout.hdfs}/edits",
            "dfs.client.failover.proxy.provider.main": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            "dfs.http.policy": "HTTPS_ONLY",
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            **build_login_settings("dfs.namenode", "kerberos.principal", "keytab.file"),
            **build_login_settings("dfs.datanode", "kerberos.principal", "keytab.file"),
            "dfs.web.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
        },
        "yarn-site": {
            "yarn.http.policy": "HTTPS_ONLY",
            "yarn.resourcemanager.ha.enabled": "true",
            "yarn.resourcemanager.ha.automatic-failover.enabled": "false",
            "yarn.resourcemanager.ha.rm-ids": ",".join(HA_IDS),
            "yarn.resourcemanager.cluster-id": "main",
            **allocate_addresses(
                "yarn.nodemanager.webapp.https.address",
                *(
                    f"yarn.resourcemanager.{kind}address.{name}"
                    for kind in ("", "admin.", "scheduler.", "resource-tracker.", "webapp.https.")
                    for name in HA_IDS
                ),
            ),
            "yarn.resourcemanager.recovery.enabled": "true",
            "yarn.resourcemanager.fs.state-store.uri": f"file://{layout.root}/applications",
            "yarn.node-attribute.fs-store.root-dir": f"file://{layout.root}/attributes",
            "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 0,
            "yarn.resourcemanager.connect.retry-interval.ms": 300,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            **build_login_settings("yarn.resourcemanager"),
            **build_login_settings("yarn.nodemanager"),
        },
        "mapred-site": {
            "mapreduce.jobhistory.http.policy": "HTTPS_ONLY",
            **allocate_addresses("mapreduce.jobhistory.webapp.https.address"),
            **build_login_settings("mapreduce.jobhistory"),
            "mapreduce.jobhistory.done-dir": "/history/done",
            "mapreduce.jobhistory.intermediate-done-dir": "/history/intermediate",
            "mapreduce.cluster.acls.enabled": "true",
            "yarn.app.mapreduce.am.staging-dir": "/user",
            "yarn.app.mapreduce.am.admin-command-opts": jvm_options,
            "mapreduce.admin.map.child.java.opts": jvm_options,
        },
    }
    for name, overlay in overlays.items():
        sandbox_values = read_properties(layout.get_node_directory(1) / f"conf/{name}.xml").values
        _write_site_file(layout.conf / f"{name}.xml", sandbox_values | overlay)
    truststore = {"location": certificates.create_truststore(), "password": STORE_PASSWORD}
    keystore = {
        "location": certificates.create_keystore(),
        "password": STORE_PASSWORD,
        "type": "pkcs12",
    }
    for side, store, fields in (("client", "trust", truststore), ("server", "key", keystore)):
        values = {f"ssl.{side}.{store}store.{field}": value for field, value in fields.items()}
        _write_site_file(layout.conf / f"ssl-{side}.xml", values)
    return jvm_options


def _write_site_file(path, values):
    write_settings(path, {key: str(value) for key, value in values.items()})
