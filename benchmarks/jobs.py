"""The standard jobs, on which mrtune's gains are measured. They run on the sandbox.

python -m benchmarks.jobs prepare wordcount
python -m benchmarks.jobs command wordcount
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from benchmarks.inputs import write_customers, write_orders, write_pairs, write_text, write_web_logs
from connectors.local.state_directory import ensure_state_directory
from connectors.sandbox import build_client_prefix, get_environment
from connectors.sandbox.java import get_install_hint
from simulator.errors import JobFailedError, MissingProgramError, MrtuneError
from simulator.units import MB

SOURCE_DIRECTORY = Path(__file__).with_name("job_sources")
HDFS_DIRECTORY = "/benchmarks"


@dataclass(frozen=True)
class Input:
    name: str
    create: Callable[[str], None]  # fills the HDFS directory that it is given

    @property
    def path(self) -> str:
        return f"{HDFS_DIRECTORY}/{self.name}"

    def prepare(self) -> None:
        if _run_in_sandbox("hadoop", "fs", "-test", "-d", self.path, check=False).returncode == 0:
            return
        # The directory is renamed only when complete, so a crash leaves no partial input.
        unfinished = f"{HDFS_DIRECTORY}/unfinished/{uuid.uuid4().hex}"
        _run_in_sandbox("hadoop", "fs", "-rm", "-r", "-f", f"{HDFS_DIRECTORY}/unfinished")
        self.create(unfinished)
        _run_in_sandbox("hadoop", "fs", "-mv", unfinished, self.path)


@dataclass(frozen=True)
class Job:
    command_builder: Callable[[list[str]], list[str]]  # takes the input paths
    inputs: tuple[Input, ...]
    sources: tuple[str, ...] = ()

    def prepare(self) -> None:
        """Build the job's code and put its input in HDFS, unless it is there."""
        with FileLock(_ensure_build_directory() / "lock"):
            for name in self.sources:
                _build_source(SOURCE_DIRECTORY / name)
            for source in self.inputs:
                source.prepare()

    def build_command(self) -> list[str]:
        """Return the command to run under `mrtune sandbox exec`, with a literal `{output}`."""
        return self.command_builder([source.path for source in self.inputs])


def _run_in_sandbox(*command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [*build_client_prefix(), *command], env=get_environment(), capture_output=True, text=True
    )
    if check and result.returncode:
        raise JobFailedError(f"`{shlex.join(command)}` failed:\n{result.stderr[-2000:]}")
    return result


def _ensure_build_directory() -> Path:
    directory = ensure_state_directory() / "benchmarks"
    directory.mkdir(exist_ok=True)
    return directory


def _recreate_work_directory() -> Path:
    directory = _ensure_build_directory() / "work"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def _build_source(source: Path) -> None:
    """Copy a script, or compile a Java file to a jar, into the build directory."""
    is_java = source.suffix == ".java"
    target = _ensure_build_directory() / (f"{source.stem}.jar" if is_java else source.name)
    if target.exists() and target.stat().st_mtime >= source.stat().st_mtime:
        return
    work_directory = _recreate_work_directory()
    if is_java:
        _compile_jar(source, work_directory / target.name)
    else:
        shutil.copyfile(source, work_directory / target.name)
    (work_directory / target.name).replace(target)


def _compile_jar(source: Path, jar: Path) -> None:
    javac = Path(get_environment()["JAVA_HOME"], "bin/javac")
    if not javac.exists():
        raise MissingProgramError(f"there is no Java compiler at {javac}", get_install_hint())
    classpath = _run_in_sandbox("hadoop", "classpath").stdout.strip()
    _run_in_sandbox(str(javac), "-proc:none", "-cp", classpath, "-d", str(jar.parent), str(source))
    with zipfile.ZipFile(jar, "w") as archive:
        for compiled in sorted(jar.parent.glob("*.class")):
            archive.write(compiled, compiled.name)


def _define_local_input(name: str, write: Callable[[Path], None]) -> Input:
    def upload(target: str) -> None:
        work_directory = _recreate_work_directory()
        write(work_directory)
        _run_in_sandbox("hadoop", "fs", "-mkdir", "-p", target)
        _run_in_sandbox("hadoop", "fs", "-put", *map(str, sorted(work_directory.iterdir())), target)
        shutil.rmtree(work_directory)

    return Input(name, upload)


def _define_text_input(name: str, file_count: int, size_bytes: int) -> Input:
    return _define_local_input(
        name, partial(write_text, file_count=file_count, size_bytes=size_bytes)
    )


def _run_teragen(target: str) -> None:
    _run_in_sandbox(
        *_build_example_command("teragen"), "-Dmapreduce.job.maps=2", "10000000", target
    )


def _build_example_command(program: str) -> list[str]:
    return ["hadoop", "jar", get_environment()["HADOOP_EXAMPLES_JAR"], program]


def _define_example_job(program: str, source: Input, *arguments: str) -> Job:
    return Job(
        lambda paths: [*_build_example_command(program), *paths, "{output}", *arguments], (source,)
    )


def _define_two_reducer_example(program: str, source: Input) -> Job:
    options = ["-D", "mapreduce.job.reduces=2"]
    return Job(
        lambda paths: [*_build_example_command(program), *options, *paths, "{output}"], (source,)
    )


def _define_java_job(main_class: str, *inputs: Input) -> Job:
    def build_command(paths: list[str]) -> list[str]:
        jar = _ensure_build_directory() / f"{main_class}.jar"
        return ["hadoop", "jar", str(jar), main_class, *paths, "{output}"]

    return Job(build_command, inputs, (f"{main_class}.java",))


def _define_streaming_job(mapper: str, reducer: str, source: Input) -> Job:
    def build_command(paths: list[str]) -> list[str]:
        scripts = ",".join(str(_ensure_build_directory() / name) for name in (mapper, reducer))
        programs = ["-mapper", f"python3 {mapper}", "-reducer", f"python3 {reducer}"]
        data = ["-input", *paths, "-output", "{output}"]
        return ["mapred", "streaming", "-files", scripts, *programs, *data]

    return Job(build_command, (source,), (mapper, reducer))


def _build_cut_uniq_command(paths: list[str]) -> list[str]:
    programs = ("-mapper", "cut -c 1-24", "-reducer", "uniq -c")
    return ["mapred", "streaming", *programs, "-input", *paths, "-output", "{output}"]


TEXT = _define_text_input("text", file_count=1, size_bytes=400 * MB)
TERA = Input("tera", _run_teragen)

JOBS: dict[str, Job] = {
    "wordcount": _define_example_job("wordcount", TEXT),
    "terasort": _define_example_job("terasort", TERA),
    "grep": _define_example_job("grep", TEXT, "[a-m][a-z]*q[a-z]*"),
    "small-files": _define_example_job(
        "wordcount", _define_text_input("small-files", file_count=24, size_bytes=MB)
    ),
    "join": _define_java_job(
        "SkewedJoin",
        _define_local_input("customers", write_customers),
        _define_local_input("orders", write_orders),
    ),
    "streaming": _define_streaming_job(
        "bigram_mapper.py",
        "bigram_reducer.py",
        _define_text_input("bigrams", file_count=4, size_bytes=28 * MB),
    ),
    "secondary-sort": _define_example_job(
        "secondarysort", _define_local_input("pairs", write_pairs)
    ),
    "cut-uniq": Job(_build_cut_uniq_command, (TEXT,)),
    "long": _define_java_job(
        "NearestPhrase", _define_text_input("phrases", file_count=2, size_bytes=8 * MB)
    ),
    # With `join`, these are sized for two hosts with slow disks and links.
    "terasort-2": _define_two_reducer_example("terasort", TERA),
    "plain-wordcount": _define_java_job(
        "PlainWordCount", _define_text_input("words", file_count=3, size_bytes=100 * MB)
    ),
    "secondary-sort-2": _define_two_reducer_example(
        "secondarysort", _define_local_input("more-pairs", partial(write_pairs, scale=4))
    ),
    "sessions": _define_java_job("Sessions", _define_local_input("web-logs", write_web_logs)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("prepare").add_argument("names", nargs="+", choices=JOBS)
    actions.add_parser("command").add_argument("name", choices=JOBS)
    arguments = parser.parse_args()
    try:
        if arguments.action == "command":
            print(shlex.join(JOBS[arguments.name].build_command()))
            return
        for name in arguments.names:
            print(f"Preparing {name}", file=sys.stderr)
            JOBS[name].prepare()
    except MrtuneError as error:
        parser.exit(error.exit_code, f"{error}\n")


if __name__ == "__main__":
    main()
