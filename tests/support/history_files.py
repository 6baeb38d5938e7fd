"""Writes job histories of any size, in both encodings, that Hadoop itself can read."""

import gzip
import json
from xml.sax.saxutils import escape

import fastavro

NAMESPACE = "org.apache.hadoop.mapreduce.jobhistory"
JOB_ID = "job_1700000000000_0001"
SUBMIT_MS = 1_700_000_100_000
TASK_GROUP = "org.apache.hadoop.mapreduce.TaskCounter"
FILES_GROUP = "org.apache.hadoop.mapreduce.FileSystemCounter"

_TASK_COUNTERS = """MAP_INPUT_RECORDS MAP_OUTPUT_RECORDS MAP_OUTPUT_BYTES SPLIT_RAW_BYTES
    MAP_OUTPUT_MATERIALIZED_BYTES COMBINE_INPUT_RECORDS COMBINE_OUTPUT_RECORDS SPILLED_RECORDS
    FAILED_SHUFFLE MERGED_MAP_OUTPUTS GC_TIME_MILLIS CPU_MILLISECONDS PHYSICAL_MEMORY_BYTES
    VIRTUAL_MEMORY_BYTES COMMITTED_HEAP_BYTES MAP_PHYSICAL_MEMORY_BYTES_MAX
    MAP_VIRTUAL_MEMORY_BYTES_MAX"""
_FILE_COUNTERS = "BYTES_READ BYTES_WRITTEN READ_OPS LARGE_READ_OPS WRITE_OPS"

# Each field is `name:type`, or a bare name for a string.
_PROGRESS_FIELDS = "clockSplits:ints cpuUsages:ints vMemKbytes:ints physMemKbytes:ints"
_END_FIELDS = "finishTime:long hostname port:int rackname"
_SUCCESS_FIELDS = f"{_END_FIELDS} state counters:JhCounters {_PROGRESS_FIELDS}"
_RECORDS = {
    "JobFinished": "jobid finishTime:long finishedMaps:int finishedReduces:int failedMaps:int "
    "failedReduces:int totalCounters:counters mapCounters:JhCounters reduceCounters:JhCounters",
    "AMStarted": "applicationAttemptId startTime:long containerId nodeManagerHost "
    "nodeManagerPort:int nodeManagerHttpPort:int",
    "JobSubmitted": "jobid jobName userName submitTime:long jobConfPath acls:map jobQueueName",
    "JobInited": "jobid launchTime:long totalMaps:int totalReduces:int jobStatus uberized:boolean",
    "JobUnsuccessfulCompletion": "jobid finishTime:long finishedMaps:int finishedReduces:int "
    "jobStatus diagnostics:optional",
    "TaskStarted": "taskid taskType startTime:long splitLocations",
    "TaskFinished": "taskid taskType finishTime:long status counters:JhCounters "
    "successfulAttemptId:optional",
    "TaskAttemptStarted": "taskid taskType attemptId startTime:long trackerName httpPort:int "
    "shufflePort:int containerId locality:optional",
    "MapAttemptFinished": "taskid attemptId taskType taskStatus mapFinishTime:long "
    + _SUCCESS_FIELDS,
    "ReduceAttemptFinished": "taskid attemptId taskType taskStatus shuffleFinishTime:long "
    f"sortFinishTime:long {_SUCCESS_FIELDS}",
    "TaskAttemptUnsuccessfulCompletion": f"taskid taskType attemptId {_END_FIELDS} status error "
    + _PROGRESS_FIELDS,
}
_EVENTS = {
    "AM_STARTED": "AMStarted",
    "JOB_SUBMITTED": "JobSubmitted",
    "JOB_INITED": "JobInited",
    "JOB_FINISHED": "JobFinished",
    "JOB_FAILED": "JobUnsuccessfulCompletion",
    "JOB_KILLED": "JobUnsuccessfulCompletion",
    "TASK_STARTED": "TaskStarted",
    "TASK_FINISHED": "TaskFinished",
    "MAP_ATTEMPT_STARTED": "TaskAttemptStarted",
    "MAP_ATTEMPT_FINISHED": "MapAttemptFinished",
    "MAP_ATTEMPT_FAILED": "TaskAttemptUnsuccessfulCompletion",
    "MAP_ATTEMPT_KILLED": "TaskAttemptUnsuccessfulCompletion",
    "REDUCE_ATTEMPT_STARTED": "TaskAttemptStarted",
    "REDUCE_ATTEMPT_FINISHED": "ReduceAttemptFinished",
}


def _parse_fields(spec):
    return [(*field.split(":"), "string")[:2] for field in spec.split()]


def _build_record_type(name, spec, **types):
    fields = [{"name": field, "type": types.get(kind, kind)} for field, kind in _parse_fields(spec)]
    return {"type": "record", "name": name, "fields": fields}


def _build_array_type(items):
    return {"type": "array", "items": items}


def build_schema():
    counter = _build_record_type("JhCounter", "name displayName value:long")
    group = _build_record_type(
        "JhCounterGroup", "name displayName counts:list", list=_build_array_type(counter)
    )
    types = {
        "counters": _build_record_type(
            "JhCounters", "name groups:list", list=_build_array_type(group)
        ),
        "ints": _build_array_type("int"),
        "map": {"type": "map", "values": "string"},
        "optional": ["null", "string"],
    }
    event = _build_record_type(
        "Event",
        "type:names event:union",
        names={"type": "enum", "name": "EventType", "symbols": list(_EVENTS)},
        union=[_build_record_type(name, spec, **types) for name, spec in _RECORDS.items()],
    )
    return {**event, "namespace": NAMESPACE}


def build_counters(groups):
    """Return the JhCounters record for `groups`, which is {group: {name: value}}."""

    def build_entry(name, **rest):
        return {"name": name, "displayName": name.replace("_", " ").capitalize()[-32:], **rest}

    entries = [
        build_entry(
            group, counts=[build_entry(name, value=value) for name, value in counts.items()]
        )
        for group, counts in groups.items()
    ]
    return {"name": "COUNTERS", "groups": entries}


def build_typical_counters(value):
    files = [f"{scheme}_{name}" for scheme in ("FILE", "HDFS") for name in _FILE_COUNTERS.split()]
    return build_counters(
        {
            FILES_GROUP: dict.fromkeys(files, value),
            TASK_GROUP: dict.fromkeys(_TASK_COUNTERS.split(), value),
        }
    )


def build_event(event_type, **overrides):
    """Return (event_type, fields). Fields that are not in `overrides` are blank."""
    blank = {"string": "", "optional": None, "ints": [1000] * 12, "map": {}, "boolean": False}
    blank |= dict.fromkeys(("counters", "JhCounters"), build_counters({}))
    fields = _parse_fields(_RECORDS[_EVENTS[event_type]])
    return event_type, {name: overrides.get(name, blank.get(kind, 0)) for name, kind in fields}


def build_attempt_events(kind, task, end="FINISHED", number=0, job_id=JOB_ID, **overrides):
    """Return the start and end events of one MAP or REDUCE attempt, which takes 10 s."""
    task_id = f"{job_id.replace('job', 'task')}_{kind[0].lower()}_{task:06d}"
    start = SUBMIT_MS + (5_000 if kind == "MAP" else 15_000)
    fields = {
        "taskid": task_id,
        "taskType": kind,
        "attemptId": f"{task_id.replace('task', 'attempt')}_{number}",
        "containerId": f"{job_id.replace('job', 'container')}_01_{task + 2:06d}",
        "trackerName": f"node{task % 50}",
        "hostname": f"node{task % 50}",
        "port": 8041,
        "rackname": "/rack",
        "locality": "NODE_LOCAL",
        "startTime": start,
        "shuffleFinishTime": start + 4_000,
        "sortFinishTime": start + 5_000,
        "mapFinishTime": start + 8_000,
        "finishTime": start + 10_000,
        "status": "SUCCEEDED" if end == "FINISHED" else end,
        "taskStatus": "SUCCEEDED",
        "counters": build_typical_counters(1_000_000 + task),
        **overrides,
    }
    return [build_event(f"{kind}_ATTEMPT_{step}", **fields) for step in ("STARTED", end)]


def build_job_events(maps=2, reduces=1, job_id=JOB_ID, name="word count", submit_ms=SUBMIT_MS):
    """Yield the events of a job that succeeds 30 s after it is submitted."""
    numbers = job_id.removeprefix("job_")
    job = {
        "jobid": job_id,
        "applicationAttemptId": f"appattempt_{numbers}_000001",
        "containerId": f"container_{numbers}_01_000001",
        "jobName": name,
        "userName": "ann",
        "jobQueueName": "default",
        "jobStatus": "INITED",
        "submitTime": submit_ms,
        "startTime": submit_ms + 2_000,
        "launchTime": submit_ms + 3_000,
        "finishTime": submit_ms + 30_000,
        **dict.fromkeys(("totalMaps", "finishedMaps"), maps),
        **dict.fromkeys(("totalReduces", "finishedReduces"), reduces),
        **dict.fromkeys(
            ("totalCounters", "mapCounters", "reduceCounters"), build_typical_counters(5000)
        ),
    }
    yield from (build_event(step, **job) for step in ("AM_STARTED", "JOB_SUBMITTED", "JOB_INITED"))
    for kind, count in (("MAP", maps), ("REDUCE", reduces)):
        for task in range(count):
            started, finished = build_attempt_events(kind, task, job_id=job_id)
            done = {"status": "SUCCEEDED", "successfulAttemptId": finished[1]["attemptId"]}
            yield from (build_event("TASK_STARTED", **started[1]), started, finished)
            yield build_event("TASK_FINISHED", **finished[1], **done)
    yield build_event("JOB_FINISHED", **job)


def write_history(path, events, binary=False):
    """Write `events` to `path`, gzipped if it ends in .gz, and return `path`."""
    schema = build_schema()
    parsed = fastavro.parse_schema(schema)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        file.write(f"Avro-{'Binary' if binary else 'Json'}\n{json.dumps(schema)}\n".encode())
        for event_type, fields in events:
            name = f"{NAMESPACE}.{_EVENTS[event_type]}"
            if binary:
                event = {"type": event_type, "event": (name, fields)}
                fastavro.schemaless_writer(file, parsed, event)
                continue
            wrapped = {
                field: {"string": fields[field]}
                for field, kind in _parse_fields(_RECORDS[_EVENTS[event_type]])
                if kind == "optional" and fields[field] is not None
            }
            event = {"type": event_type, "event": {name: fields | wrapped}}
            file.write(json.dumps(event, separators=(",", ":")).encode() + b"\n")
    return path


def render_conf_xml(values, sources=None):
    """Return a job's XML. `sources` maps keys to the sources that precede job.xml."""
    properties = [
        f"<property><name>{key}</name><value>{escape(str(value))}</value><final>false</final>"
        + "".join(
            f"<source>{source}</source>"
            for source in (*(sources or {}).get(key, ["mapred-site.xml"]), "job.xml")
        )
        + "</property>"
        for key, value in values.items()
    ]
    return "\n".join(["<configuration>", *properties, "</configuration>"])


def write_job(directory, maps=2, reduces=1, job_id=JOB_ID, binary=False, conf=None, **job):
    """Write a history, named as Hadoop names it, and its configuration. Return its path."""
    submit = job.get("submit_ms", SUBMIT_MS)
    name = f"{job_id}-{submit}-ann-word%2Dcount+1-{submit + 30_000}-{maps}-{reduces}-SUCCEEDED"
    path = directory / f"{name}-default-{submit + 3_000}.jhist"
    write_history(path, build_job_events(maps, reduces, job_id, **job), binary)
    values = {"mapreduce.job.maps": maps, "mapreduce.job.reduces": reduces, **(conf or {})}
    (directory / f"{job_id}_conf.xml").write_text(render_conf_xml(values))
    return path
