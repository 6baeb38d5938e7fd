"""`mrtune simulate`."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from simulator.errors import UsageError
from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from simulator.mapreduce.calibration.fitting import fit_profile
from tests.support.history_files import write_job
from tests.support.real_runs import load_first_job
from tuner.cli.main import app
from tuner.engines.mapreduce.simulation import simulate_job


def invoke_simulate(*arguments):
    process = CliRunner().invoke(
        app, ["simulate", "--json", *map(str, arguments)], catch_exceptions=False
    )
    return json.loads(process.stdout)


@pytest.mark.parametrize("workload", ["search", "index", "terasort"])
def test_built_in_workloads(workload):
    small, large = (
        invoke_simulate("--workload", workload, "--size", size) for size in ("2g", "100 GB")
    )
    assert (small["maps"], large["maps"], small["reduces"]) == (16, 800, 1)
    assert large["runtime_s"] > 2 * small["runtime_s"]
    assert small["runtime_range_s"][0] < small["runtime_s"] < small["runtime_range_s"][1]
    assert sum(small["phases_s"].values()) == pytest.approx(small["runtime_s"], abs=0.05)


def test_a_history_on_another_cluster(samples, tmp_path):
    history = next(samples.glob("sandbox-runs/terasort/*_0003-*.jhist"))
    (tmp_path / "big.yaml").write_text("nodes: 10\nmemory: 16g\ncores: 8\n")
    on_origin = invoke_simulate("--history", history)
    assert on_origin["runtime_s"] == pytest.approx(58.58, rel=0.03)
    assert on_origin["counters"]["SPILLED_RECORDS"] == 30_000_000
    assert (
        invoke_simulate("--history", history, "--cluster", tmp_path / "big.yaml")["runtime_s"] < 45
    )


@pytest.mark.parametrize(
    ("definitions", "cause", "fix"),
    [
        (
            ["io.sort.mb=640", "mapreduce.map.java.opts=-XX:+UseSerialGC"],
            "sort buffer",
            "io.sort.mb to 320",
        ),
        (["io.sort.mb=200", "mapred.child.java.opts=-Xmx200m"], "sort buffer", "io.sort.mb to 80"),
        (["mapreduce.reduce.memory.mb=9g"], "larger than the 8192 MB", "memory.mb to 8192"),
        (
            ["mapreduce.reduce.shuffle.memory.limit.percent=0.66"],
            "merge.percent",
            "limit.percent to 0.25",
        ),
        (["mapreduce.map.cpu.vcores=64"], "vcores", "vcores to 4"),
    ],
)
def test_settings_that_would_fail(definitions, cause, fix):
    result = invoke_simulate("--workload", "terasort", *(f"-D{text}" for text in definitions))
    assert (result["state"], result["failure_risk"], result["runtime_s"]) == ("FAILED", 1, None)
    assert cause in result["failure_causes"][0]
    assert fix in result["failure_causes"][0]


@pytest.mark.parametrize("kind", ["map", "reduce"])
def test_a_heap_larger_than_its_container_is_a_risk(kind):
    definitions = (f"-Dmapreduce.{kind}.memory.mb=4096", f"-Dmapreduce.{kind}.java.opts=-Xmx6g")
    result = invoke_simulate("--workload", "terasort", *definitions)
    assert 0 < result["failure_risk"] < 1
    assert f"Set -Xmx3277m in mapreduce.{kind}.java.opts" in " ".join(result["failure_causes"])


def test_a_codec_that_may_be_missing_is_a_risk():
    compress = (
        "-Dmapreduce.map.output.compress=true",
        "-Dmapreduce.map.output.compress.codec=zstd",
    )
    assert 0 < invoke_simulate("--workload", "terasort", *compress)["failure_risk"] < 1
    assert invoke_simulate("--workload", "terasort")["failure_risk"] == 0


def test_a_setting_without_effect_gets_a_note():
    (note,) = invoke_simulate("--workload", "index", "-Dmapred.map.tasks=99", "-Dio.sort.mb=50")[
        "notes"
    ]
    assert note.startswith("mapreduce.job.maps changes nothing")


def test_slots_and_block_size_are_translated_with_a_note():
    result = invoke_simulate(
        "--workload", "index", "-Ddfs.blocksize=32m", "-Dmapred.tasktracker.map.tasks.maximum=1"
    )
    assert result["maps"] == 64
    assert "mapreduce.job.running.map.limit=30" in " ".join(result["notes"])


@pytest.mark.parametrize(
    "arguments",
    ["", "--workload sort", "--workload index --size 10", "--workload index --size 0x",
     "--workload index --size nanx", "--workload index -Dmapreduce.job.reduces=0"],
)  # fmt: skip
def test_usage_errors(arguments):
    with pytest.raises(UsageError):
        invoke_simulate(*arguments.split())


def test_the_whole_command(mrtune, tmp_path):
    process = mrtune("simulate", "--history", write_job(tmp_path, 20, 2))
    assert (process.returncode, process.stderr) == (0, "")
    assert "Where time goes" in process.stdout and "Simulated" in process.stdout
    assert max(map(len, process.stdout.splitlines())) <= 80
    failing = mrtune("simulate", "--workload", "index", "-D", "io.sort.mb=900")
    assert failing.returncode == 5 and "would fail" in failing.stdout


def test_a_small_job_does_not_prove_a_small_cluster():
    run = load_first_job("wordcount")
    run = replace(run, attempts=[task._replace(host="worker-7:8041") for task in run.attempts])
    inferred = infer_cluster([run])
    large = Cluster((replace(inferred.nodes[0], count=200),))
    profile = fit_profile([run], inferred)
    unknown, known = (simulate_job(profile, inferred, on, {}, 50) for on in (inferred, large))
    low_s, high_s = unknown.performance.runtime_range_s
    assert low_s < known.performance.runtime_s < unknown.performance.runtime_s / 5
    assert unknown.performance.runtime_s < high_s
    assert ("may have any number" in unknown.notes[0], known.notes) == (True, [])


def test_a_job_that_waited_for_containers_shows_the_size_of_its_queue():
    run = load_first_job("small-files")
    run = replace(run, attempts=[task._replace(host="worker-7:8041") for task in run.attempts])
    inferred = infer_cluster([run])
    assert not simulate_job(fit_profile([run], inferred), inferred, inferred, {}, 50).notes


def test_the_text_and_the_json_name_each_phases_bottleneck(tmp_path):
    (tmp_path / "slow.yaml").write_text("nodes: 20\nmemory: 16g\ncores: 8\nnetwork: 100Mbit\n")
    arguments = ["--workload", "terasort", "--cluster", str(tmp_path / "slow.yaml")]
    assert invoke_simulate(*arguments)["bottlenecks"] == {"maps": ["cpu"], "reduces": ["network"]}
    text = CliRunner().invoke(app, ["simulate", *arguments]).stdout
    assert "maps are limited by CPU, and its reducers by network" in text
