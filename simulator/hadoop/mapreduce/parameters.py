"""Every per-job MapReduce parameter that mrtune models, each defined once."""

from __future__ import annotations

from simulator.hadoop.failures import Role
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.parameter import Parameter, ParameterKind
from simulator.hadoop.permissions import Permission
from simulator.units import MB

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1

ROLES = (Role.MAP, Role.REDUCE, Role.AM)
TASK_ROLES = (Role.MAP, Role.REDUCE)

CODECS = {
    "zlib": "org.apache.hadoop.io.compress.DefaultCodec",
    "gzip": "org.apache.hadoop.io.compress.GzipCodec",
    "bzip2": "org.apache.hadoop.io.compress.BZip2Codec",
    "snappy": "org.apache.hadoop.io.compress.SnappyCodec",
    "lz4": "org.apache.hadoop.io.compress.Lz4Codec",
    "zstd": "org.apache.hadoop.io.compress.ZStandardCodec",
    "lzo": "com.hadoop.compression.lzo.LzoCodec",
}
COLLECTORS = ("default", "serial", "parallel", "g1", "other")
TEXT_INPUT = "org.apache.hadoop.mapreduce.lib.input.TextInputFormat"
COMBINED_TEXT_INPUT = "org.apache.hadoop.mapreduce.lib.input.CombineTextInputFormat"


def _define_container_parameters(
    role: Role, memory_key: str, vcores_key: str, options_key: str
) -> list[Parameter]:
    return [
        Parameter(
            f"{role}_memory_mb",
            memory_key,
            1536 if role == Role.AM else 1024,
            "The container must hold the heap, the JVM's native memory and any child process.",
            kind=ParameterKind.CONTAINER_MEMORY,
            role=role,
            min_value=1,
            max_value=INT_MAX,
            unit="MB",
        ),
        Parameter(
            f"{role}_vcores",
            vcores_key,
            1,
            "Limits the containers on a node, where the scheduler counts vcores.",
            kind=ParameterKind.CONTAINER_VCORES,
            role=role,
            min_value=1,
            max_value=INT_MAX,
        ),
        Parameter(
            f"{role}_heap_mb",
            options_key,
            1024 if role == Role.AM else 820,
            "The heap holds the buffers, and a larger one needs fewer garbage collections.",
            kind=ParameterKind.HEAP,
            role=role,
            min_value=2,
            max_value=INT_MAX,
            unit="MB",
            flag=JvmFlag.HEAP,
        ),
        Parameter(
            f"{role}_collector",
            options_key,
            "default",
            "A simpler collector spends less CPU on barriers and background threads.",
            kind=ParameterKind.JVM_OPTION,
            role=role,
            choices=COLLECTORS,
            flag=JvmFlag.COLLECTOR,
        ),
        Parameter(
            f"{role}_quick_jit",
            options_key,
            False,
            "Compiling with C1 only saves CPU in a short-lived JVM, and slows a long-lived one.",
            kind=ParameterKind.JVM_OPTION,
            role=role,
            flag=JvmFlag.C1_ONLY,
        ),
    ]


def _define_task_parameters(role: Role) -> list[Parameter]:
    prefix = f"mapreduce.{role}"
    return [
        *_define_container_parameters(
            role, f"{prefix}.memory.mb", f"{prefix}.cpu.vcores", f"{prefix}.java.opts"
        ),
        Parameter(
            f"{role}_speculative",
            f"{prefix}.speculative",
            True,
            "Speculative attempts replace one on a slow node, and take CPU from other tasks.",
            kind=ParameterKind.SPECULATION,
            role=role,
            permission=Permission.NO_SPECULATION,
        ),
        Parameter(
            f"{role}_limit",
            f"mapreduce.job.running.{role}.limit",
            0,
            "Caps the whole job's running tasks, however large its input or the cluster becomes.",
            kind=ParameterKind.TASK_LIMIT,
            role=role,
            min_value=-1,
            max_value=INT_MAX,
            min_hadoop_version=(2, 7),
        ),
    ]


_PARAMETER_LIST = [
    Parameter(
        "split_min",
        "mapreduce.input.fileinputformat.split.minsize",
        0,
        "Fewer, longer maps need fewer JVM starts and warm-ups.",
        kind=ParameterKind.TASK_SIZE,
        max_value=LONG_MAX,
        unit="bytes",
        permission=Permission.SPLITS,
    ),
    Parameter(
        "split_max",
        "mapreduce.input.fileinputformat.split.maxsize",
        LONG_MAX,
        "Splits of the right size keep every core busy, in few waves.",
        kind=ParameterKind.TASK_SIZE,
        min_value=1,
        max_value=LONG_MAX,
        unit="bytes",
        permission=Permission.SPLITS,
    ),
    Parameter(
        "maps_hint",
        "mapreduce.job.maps",
        2,
        "The old API cuts its input into at least this many splits.",
        kind=ParameterKind.TASK_SIZE,
        min_value=1,
        max_value=INT_MAX,
        permission=Permission.SPLITS,
    ),
    Parameter(
        "combine_files",
        "mapreduce.job.inputformat.class",
        False,
        "Small files share a map, instead of starting a JVM each.",
        kind=ParameterKind.TASK_SIZE,
        permission=Permission.COMBINE,
    ),
    Parameter(
        "reduces",
        "mapreduce.job.reduces",
        1,
        "More reducers share the work; each costs a container and writes a file.",
        kind=ParameterKind.TASK_SIZE,
        max_value=INT_MAX,
        permission=Permission.REDUCERS,
    ),
    Parameter(
        "sort_mb",
        "mapreduce.task.io.sort.mb",
        100,
        "A larger buffer spills less often; a smaller one sorts each record faster.",
        kind=ParameterKind.BUFFER,
        role=Role.MAP,
        min_value=1,
        max_value=2047,
        unit="MB",
    ),
    Parameter(
        "spill_percent",
        "mapreduce.map.sort.spill.percent",
        0.8,
        "Spilling late makes fewer spills; spilling early lets the mapper go on meanwhile.",
        role=Role.MAP,
        min_value=0.01,
    ),
    Parameter(
        "sort_factor",
        "mapreduce.task.io.sort.factor",
        10,
        "Merging more files at once rewrites less data.",
        kind=ParameterKind.BUFFER,
        min_value=2,
        max_value=INT_MAX,
    ),
    Parameter(
        "combine_spills",
        "mapreduce.map.combine.minspills",
        3,
        "From this many spills the combiner runs again, and the shuffle shrinks.",
        role=Role.MAP,
        max_value=INT_MAX,
    ),
    Parameter(
        "compress",
        "mapreduce.map.output.compress",
        False,
        "Compressed map output trades CPU for disk and network time.",
        kind=ParameterKind.COMPRESSION,
    ),
    Parameter(
        "codec",
        "mapreduce.map.output.compress.codec",
        "zlib",
        "Snappy and LZ4 cost a tenth of zlib's CPU, and shrink data less.",
        kind=ParameterKind.COMPRESSION,
        choices=(*CODECS, "other"),
    ),
    Parameter(
        "io_buffer",
        "io.file.buffer.size",
        4096,
        "Larger reads and writes need fewer system calls.",
        kind=ParameterKind.BUFFER,
        min_value=1,
        max_value=INT_MAX,
        unit="bytes",
    ),
    Parameter(
        "slowstart",
        "mapreduce.job.reduce.slowstart.completedmaps",
        0.05,
        "Early reducers overlap the shuffle with the maps, but hold containers while they wait.",
    ),
    Parameter(
        "parallel_copies",
        "mapreduce.reduce.shuffle.parallelcopies",
        5,
        "More parallel copies hide the latency of many hosts.",
        role=Role.REDUCE,
        min_value=1,
        max_value=INT_MAX,
    ),
    Parameter(
        "shuffle_buffer",
        "mapreduce.reduce.shuffle.input.buffer.percent",
        0.7,
        "The share of the reducer's heap that holds fetched map output.",
        kind=ParameterKind.BUFFER,
        role=Role.REDUCE,
    ),
    Parameter(
        "shuffle_segment",
        "mapreduce.reduce.shuffle.memory.limit.percent",
        0.25,
        "Map output larger than this share of the shuffle buffer goes straight to disk.",
        kind=ParameterKind.BUFFER,
        role=Role.REDUCE,
    ),
    Parameter(
        "shuffle_merge",
        "mapreduce.reduce.shuffle.merge.percent",
        0.66,
        "Fetched output is merged to disk once it fills this share of the shuffle buffer.",
        kind=ParameterKind.BUFFER,
        role=Role.REDUCE,
    ),
    Parameter(
        "reduce_buffer",
        "mapreduce.reduce.input.buffer.percent",
        0.0,
        "Input kept in memory for the reducer is not written to disk and read again.",
        kind=ParameterKind.BUFFER,
        role=Role.REDUCE,
    ),
    *_define_task_parameters(Role.MAP),
    *_define_task_parameters(Role.REDUCE),
    *_define_container_parameters(
        Role.AM,
        "yarn.app.mapreduce.am.resource.mb",
        "yarn.app.mapreduce.am.resource.cpu-vcores",
        "yarn.app.mapreduce.am.command-opts",
    ),
    Parameter(
        "heartbeat_ms",
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms",
        1000,
        "Each wave of containers waits for the ApplicationMaster's next heartbeats.",
        role=Role.AM,
        min_value=1,
        max_value=INT_MAX,
        unit="ms",
        permission=Permission.HEARTBEAT,
    ),
    Parameter(
        "uber",
        "mapreduce.job.ubertask.enable",
        False,
        "A small job runs inside its ApplicationMaster, and starts no other JVM.",
        kind=ParameterKind.TASK_SIZE,
        permission=Permission.UBER,
    ),
    Parameter(
        "uber_maps",
        "mapreduce.job.ubertask.maxmaps",
        9,
        "The most maps that an uber job may have.",
        kind=ParameterKind.TASK_SIZE,
        max_value=INT_MAX,
        permission=Permission.UBER,
    ),
    Parameter(
        "uber_bytes",
        "mapreduce.job.ubertask.maxbytes",
        128 * MB,
        "The most input that an uber job may have.",
        kind=ParameterKind.TASK_SIZE,
        max_value=LONG_MAX,
        unit="bytes",
        permission=Permission.UBER,
    ),
]

PARAMETERS = {parameter.name: parameter for parameter in _PARAMETER_LIST}
