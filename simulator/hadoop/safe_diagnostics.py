"""The allow-list of text in diagnostics that is known to hold no secret and no job data.

A line is safe from its start, and from each KNOWN_PHRASE, for as long as SAFE_TEXT matches.
Numbers, host names and class names are safe only in a context that identifies them.
"""

from simulator.hadoop.failures import CAUSE_PATTERNS

# The words of the error messages of Hadoop, Hive, the JVM and the operating system.
_WORDS = """
    a aborted aborting access address after all allocate allocated allocation allowed already am an
    and any app application applicationmaster are argument array as assigned at attempt attemptid
    attempts authenticate authentication available bad bailing-out because been before being beyond
    block blocks bounds broken buffer but by bytes call can cancelled cannot capability capacity
    cast caused changed checksum child class client close closed closing cluster code codec
    collector collectors combinations command commit committer communication compression
    configuration configured configuring connect connection container container-launch containers
    convert corrupt could counters create current data database datanode datanodes deadlock denied
    depth descriptor device diagnostics did directories directory direct disk diskspace divide
    division does due dump duplicate during empty end entry error errors evaluating event exceeded
    exceeds exception excluded execute execution exist exists exit exited expected expired external
    fail failed failedmaps failing failure failures fatal fetch file files filesystem find first for
    format found from function greater handler has have heap hive host id illegal in incorrect index
    init initial initialization initialize initializing input insufficient integer intentional
    internal interrupted invalid is java job jvm kerberos key kill killed killing large larger last
    launch lease length less limit limits line list literal load local localization lock login lost
    main malformed many map mapper maps max maximum memory merge metadata metaspace method min
    minimum mismatch missing mode module more most much must name named namenode namespace native
    new no node nodemanager nodes non-zero not null number object obtain occurred of on open
    operation operator operators option or out output overflow parse parsing partition path peer
    permgen permission permitted physical pipe pipeline please pointer premature process processing
    program progress protocol query queue quota range reached read reading read-only reason received
    recent record records recovery reduce reducer reduces reducetask refused rejected released
    remote replicas replicated report request requested required reserve reset resolve resource
    resourcemanager resources retries retry route row run running runtime safe scheduler script
    selected server service set setup shuffle signal size small socket sort space speculation spill
    split stack start state status stream string submit submitted subprocess succeeded such
    supported syntax system table task taskattempt tasks terminated than the there this thread
    threshold time timed timeout times to too trace traceback transaction tree trying type unable
    unavailable unexpected unknown unreachable unrecognized unsupported usage used user valid value
    virtual vm waiting was were when while will with without writable write writing wrong yarn zero
"""
_NUMBER = r"-?\d{1,13}(?:\.\d{1,3})?"
_HOST = r"[A-Za-z0-9][\w.-]{0,100}"
_IP_ADDRESS = r"\d{1,3}(?:\.\d{1,3}){3}"
_PACKAGE = r"(?:[a-z][a-z0-9_]{0,30}\.){1,12}"
_EXCEPTION = r"(?:[A-Z][\w$]{0,80})?(?:Exception|Error)"
_YARN_ID = (
    r"(?:job|application|appattempt|task|attempt|container(?:_e\d{1,5})?)_\d{1,14}_\d{1,8}"
    r"(?:_[mr])?(?:_\d{1,7}){0,2}"
)

_PHRASES = (
    rf"(?:{_PACKAGE})?(?:ClassNotFoundException|NoClassDefFoundError|NoSuchMethodError): "
    r"(?:Class |Could not initialize class )?(?:[a-z][a-z0-9_]{0,30}[./]){1,12}[A-Z][\w$]{0,80}",
    *(f"(?i:{pattern})" for pattern in CAUSE_PATTERNS.values()),
    _PACKAGE + _EXCEPTION,
    _YARN_ID,
    r"(?i:exit ?code|failed with code|exit status)(?: is)?[ :=]{1,3}-?\d{1,4}",
    r"killed by the ApplicationMaster",
    r"Current usage",
    r"Caused by",
    r"[Ff]ailing (?:the|this) (?:attempt|application)",
)
_TOKENS = (
    r"(?:Unrecognized VM option|Improperly specified VM option) '[+-]?[A-Za-z0-9]{1,60}'",
    r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}\]",
    rf"\[pid=\d{{1,8}},containerID={_YARN_ID}\]",
    r"(?:failed|killed)(?:Maps|Reduces): ?\d{1,9}",
    r"(?:memory|vCores|maxMemory|requestedMemory)[:=] ?\d{1,9}",
    r"task(?:TimedOut|Stuck): false",
    r"fetcher#\d{1,4}",
    r"(?:fetcher|InMemoryMerger|OnDiskMerger|MAX_FAILED_UNIQUE_FETCHES)",
    r"(?<=event )(?:JOB|TA?)_[A-Z_]{1,40}",
    r"(?:(?:map|reduce)ResourceRequest|maxContainerCapability): ?<memory:\d{1,9}, vCores:\d{1,4}>",
    r"PipeMapRed\.waitOutputThreads\(\)",
    rf"(?i:from|to|on|host|node|server):? (?:{_HOST}/)?(?:{_IP_ADDRESS}(?::\d{{2,5}})?"
    rf"|{_HOST}:\d{{2,5}})(?![@/:])",
    rf"(?<=on )host: {_HOST}(?<!\.)(?![@/:])",
    rf"{_NUMBER} ?(?:[KMGT]i?B|B|bytes|millis|ms|s|secs|seconds|times)",
    _EXCEPTION,
    "(?i:{})".format("|".join(sorted(_WORDS.split(), key=len, reverse=True))),
)


def _join_whole_words(patterns: tuple[str, ...]) -> str:
    """Return a pattern for any of `patterns` that neither starts nor ends inside a word."""
    return r"(?:(?<!\w)|(?=\W))(?:{})(?:(?!\w)|(?<=\W))".format("|".join(patterns))


# Not compiled here: `mrtune run` imports this module, and never uses it.
KNOWN_PHRASE = _join_whole_words(_PHRASES)
SAFE_TEXT = rf"(?:{_join_whole_words(_PHRASES + _TOKENS)}|[ \t.,:;!()-])+"
STACK_FRAME = (
    rf"at (?:[a-z.]{{1,30}}/)?(?:{_PACKAGE})?[A-Z][\w$]{{0,120}}\.(?:[\w$]{{1,80}}|<init>|<clinit>)"
    r"(?:\((?:[\w$]{1,80}\.(?:java|scala|kt|groovy):\d{1,6}|Native Method|Unknown Source)\)|$)"
)
