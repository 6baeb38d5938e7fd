"""Writes `hadoop`, `hdfs`, `mapred` and `yarn`, which Apache's Maven artifacts lack.

They choose the configuration directory in the same order as the scripts of the release.
"""

import shlex

from connectors.sandbox.distribution import Distribution
from connectors.sandbox.layout import Layout
from simulator.hadoop.cluster import parse_version

_RUN_JAR = "org.apache.hadoop.util.RunJar"
_FS_SHELL = "org.apache.hadoop.fs.FsShell"

_PROGRAM_SCRIPT = """\
#!/usr/bin/env bash
program={program}
. {libexec}/hadoop-config.sh
set -f  # the JVM options below are split into words, but never globbed
export CLASSPATH="$HADOOP_CONF_DIR:{classpath}"
if [ -n "$HADOOP_CLASSPATH" ] && [ -n "$HADOOP_USER_CLASSPATH_FIRST" ]; then
    CLASSPATH=$HADOOP_CLASSPATH:$CLASSPATH
elif [ -n "$HADOOP_CLASSPATH" ]; then
    CLASSPATH=$CLASSPATH:$HADOOP_CLASSPATH
fi
subcommand=$1
shift
case $subcommand in
{cases}
    classpath) echo "$CLASSPATH"; exit ;;
    *) echo "usage in the sandbox: $program [--config DIR] {subcommands}|classpath" >&2; exit 2 ;;
esac
exec {java} $HADOOP_OPTS $HADOOP_CLIENT_OPTS "$@"
"""
_CONFIG_SCRIPT_START = """\
if [ "$1" = --config ] && [ $# -ge 2 ]; then HADOOP_CONF_DIR=$2; shift 2; fi
export {home_variable}="${{HADOOP_PREFIX:-${{{home_variable}:-{home}}}}}"
default_directory=${home_variable}/etc/hadoop
[ ! -e "${home_variable}/conf/hadoop-env.sh" ] || default_directory=${home_variable}/conf
export HADOOP_CONF_DIR="${{HADOOP_CONF_DIR:-$default_directory}}"
if [ ! -d "$HADOOP_CONF_DIR" ]; then
    echo "$program: the configuration directory $HADOOP_CONF_DIR does not exist" >&2
    exit 1
fi
"""
_HADOOP_2_STEPS = """\
[ ! -f "$HADOOP_CONF_DIR/hadoop-env.sh" ] || . "$HADOOP_CONF_DIR/hadoop-env.sh"
if [ $program = yarn ]; then
    export YARN_CONF_DIR=$HADOOP_CONF_DIR
    [ ! -f "$YARN_CONF_DIR/yarn-env.sh" ] || . "$YARN_CONF_DIR/yarn-env.sh"
fi
"""
_HADOOP_3_STEPS = """\
. "${BASH_SOURCE%/*}/hadoop-functions.sh"
source_once HADOOP_ENV_PROCESSED "$HADOOP_CONF_DIR/hadoop-env.sh"
source_existing "$HADOOP_CONF_DIR"/shellprofile.d/*.sh
source_existing "$HADOOP_CONF_DIR/hadoop-user-functions.sh"
source_existing "$HOME/.hadoop-env"
if [ $program = mapred ]; then
    source_once HADOOP_MAPRED_ENV_PROCESSED "$HADOOP_CONF_DIR/mapred-env.sh"
elif [ $program = yarn ]; then
    source_once HADOOP_YARN_ENV_PROCESSED "$YARN_CONF_DIR/yarn-env.sh"
    source_once HADOOP_YARN_ENV_PROCESSED "$HADOOP_CONF_DIR/yarn-env.sh"
    if [ -n "$YARN_CONF_DIR" ]; then
        echo "WARNING: YARN_CONF_DIR is deprecated, and overrides HADOOP_CONF_DIR." >&2
        HADOOP_CONF_DIR=$YARN_CONF_DIR
    fi
fi
source_existing "$HOME/.hadooprc"
"""
_HADOOP_3_FUNCTIONS = """\
source_existing() {
    local script
    for script; do [ ! -f "$script" ] || . "$script"; done
}
# Sources the file $2, unless the variable named $1 shows that a parent command did.
source_once() {
    if [ -z "${!1}" ] && [ -f "$2" ]; then export "$1=true"; . "$2"; fi
}
"""


def write_shims(layout: Layout, distribution: Distribution) -> None:
    """Write the four programs to `layout.bin`, and the scripts that they source to `libexec`."""
    libexec = layout.run / "libexec"
    libexec.mkdir(exist_ok=True)
    # As in a real installation, only Hadoop 3 has hadoop-functions.sh.
    if parse_version(distribution.version) < (3,):
        home_variable, steps = "HADOOP_PREFIX", _HADOOP_2_STEPS
    else:
        home_variable, steps = "HADOOP_HOME", _HADOOP_3_STEPS
        (libexec / "hadoop-functions.sh").write_text(_HADOOP_3_FUNCTIONS)
    start = _CONFIG_SCRIPT_START.format(home_variable=home_variable, home=layout.run)
    (libexec / "hadoop-config.sh").write_text(start + steps)
    (layout.run / "etc").mkdir(exist_ok=True)
    (layout.run / "etc/hadoop").symlink_to(layout.conf)

    main_classes_by_program = {
        "hadoop": {
            "jar": _RUN_JAR,
            "fs": _FS_SHELL,
            "distcp": "org.apache.hadoop.tools.DistCp",
            "version": "org.apache.hadoop.util.VersionInfo",
        },
        "hdfs": {"dfs": _FS_SHELL},
        "mapred": {
            "streaming": f"{_RUN_JAR} {shlex.quote(str(distribution.streaming_jar))}",
            "job": "org.apache.hadoop.mapred.JobClient",
        },
        "yarn": {
            "jar": _RUN_JAR,
            "application": "org.apache.hadoop.yarn.client.cli.ApplicationCLI application",
        },
    }
    for program, main_classes in main_classes_by_program.items():
        cases = [f'    {name}) set -- {main} "$@" ;;' for name, main in main_classes.items()]
        script = _PROGRAM_SCRIPT.format(
            program=program,
            libexec=libexec,
            classpath=":".join(distribution.classpath),
            cases="\n".join(cases),
            subcommands="|".join(main_classes),
            java=shlex.join(distribution.java.build_command()),
        )
        (layout.bin / program).write_text(script)
        (layout.bin / program).chmod(0o755)
