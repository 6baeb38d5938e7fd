"""The defaults of Hadoop 3 for the keys that mrtune reads."""

_STAGING_KEY = "yarn.app.mapreduce.am.staging-dir"

# Hadoop loads each *-default.xml just before its site file, so it overrides earlier site files.
DEFAULTS_BY_SITE_FILE = {
    "core-site.xml": {"fs.s3a.committer.name": "file", "io.file.buffer.size": "4096"},
    "hdfs-site.xml": {"dfs.blocksize": "134217728", "dfs.replication": "3"},
    "mapred-site.xml": {
        "mapreduce.cluster.acls.enabled": "false",
        "mapreduce.framework.name": "local",
        "mapreduce.input.fileinputformat.split.minsize": "0",
        "mapreduce.job.heap.memory-mb.ratio": "0.8",
        "mapreduce.job.map.output.collector.class": (
            "org.apache.hadoop.mapred.MapTask$MapOutputBuffer"
        ),
        "mapreduce.job.maps": "2",
        "mapreduce.job.queuename": "default",
        "mapreduce.job.reduce.slowstart.completedmaps": "0.05",
        "mapreduce.job.reduces": "1",
        "mapreduce.job.running.map.limit": "0",
        "mapreduce.job.running.reduce.limit": "0",
        "mapreduce.job.ubertask.enable": "false",
        "mapreduce.job.ubertask.maxmaps": "9",
        "mapreduce.job.ubertask.maxreduces": "1",
        "mapreduce.map.cpu.vcores": "1",
        "mapreduce.map.memory.mb": "-1",
        "mapreduce.map.output.compress": "false",
        "mapreduce.map.output.compress.codec": "org.apache.hadoop.io.compress.DefaultCodec",
        "mapreduce.map.sort.spill.percent": "0.80",
        "mapreduce.map.speculative": "true",
        "mapreduce.output.fileoutputformat.compress": "false",
        "mapreduce.outputcommitter.factory.scheme.abfs": (
            "org.apache.hadoop.fs.azurebfs.commit.AzureManifestCommitterFactory"
        ),
        "mapreduce.outputcommitter.factory.scheme.gs": (
            "org.apache.hadoop.mapreduce.lib.output.committer.manifest.ManifestCommitterFactory"
        ),
        "mapreduce.outputcommitter.factory.scheme.s3a": (
            "org.apache.hadoop.fs.s3a.commit.S3ACommitterFactory"
        ),
        "mapreduce.reduce.cpu.vcores": "1",
        "mapreduce.reduce.input.buffer.percent": "0.0",
        "mapreduce.reduce.memory.mb": "-1",
        "mapreduce.reduce.shuffle.input.buffer.percent": "0.70",
        "mapreduce.reduce.shuffle.memory.limit.percent": "0.25",
        "mapreduce.reduce.shuffle.merge.percent": "0.66",
        "mapreduce.reduce.shuffle.parallelcopies": "5",
        "mapreduce.reduce.speculative": "true",
        "mapreduce.task.io.sort.factor": "10",
        "mapreduce.task.io.sort.mb": "100",
        "mapreduce.task.timeout": "600000",
        "yarn.app.mapreduce.am.command-opts": "-Xmx1024m",
        "yarn.app.mapreduce.am.resource.cpu-vcores": "1",
        "yarn.app.mapreduce.am.resource.mb": "1536",
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "1000",
    },
    "yarn-site.xml": {
        "yarn.nodemanager.resource.cpu-vcores": "-1",
        "yarn.nodemanager.resource.memory-mb": "-1",
        "yarn.nodemanager.vmem-check-enabled": "true",
        "yarn.nodemanager.vmem-pmem-ratio": "2.1",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "1000",
        "yarn.resourcemanager.scheduler.class": (
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler"
        ),
        "yarn.scheduler.maximum-allocation-mb": "8192",
        "yarn.scheduler.maximum-allocation-vcores": "4",
        "yarn.scheduler.minimum-allocation-mb": "1024",
    },
}

# How to reach the cluster. mrtune honours these in any site file, since it only connects with them.
CONNECTION_DEFAULTS = {
    "dfs.http.policy": "HTTP_ONLY",
    "fs.defaultFS": "file:///",
    "hadoop.security.authentication": "simple",
    "hadoop.ssl.client.conf": "ssl-client.xml",
    "hadoop.tmp.dir": "/tmp/hadoop-${user.name}",
    "mapreduce.jobhistory.address": "0.0.0.0:10020",
    "mapreduce.jobhistory.done-dir": f"${{{_STAGING_KEY}}}/history/done",
    "mapreduce.jobhistory.http.policy": "HTTP_ONLY",
    "mapreduce.jobhistory.intermediate-done-dir": f"${{{_STAGING_KEY}}}/history/done_intermediate",
    "mapreduce.jobhistory.webapp.address": "0.0.0.0:19888",
    "mapreduce.jobhistory.webapp.https.address": "0.0.0.0:19890",
    _STAGING_KEY: "/tmp/hadoop-yarn/staging",
    "yarn.http.policy": "HTTP_ONLY",
    "yarn.resourcemanager.address": "${yarn.resourcemanager.hostname}:8032",
    "yarn.resourcemanager.ha.enabled": "false",
    "yarn.resourcemanager.hostname": "0.0.0.0",
    "yarn.resourcemanager.webapp.address": "${yarn.resourcemanager.hostname}:8088",
    "yarn.resourcemanager.webapp.https.address": "${yarn.resourcemanager.hostname}:8090",
}

DEFAULTS = CONNECTION_DEFAULTS | {
    key: value for defaults in DEFAULTS_BY_SITE_FILE.values() for key, value in defaults.items()
}
