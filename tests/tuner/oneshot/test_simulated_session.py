"""`mrtune tune --workload`."""

import json

from tuner.oneshot.simulated_session import run_simulated_tuning
from tuner.terminal.simulated_tuning import format_simulated_tuning
from tuner.tuning.objective import Objective


def test_the_dqn_gains_within_its_permissions():
    default = run_simulated_tuning("terasort", "dqn", Objective())
    permitted = run_simulated_tuning("terasort", "dqn", Objective(frozenset({"reducers"})))
    assert permitted.best_runtime_s < default.best_runtime_s < default.baseline_runtime_s
    assert "mapreduce.job.reduces" in permitted.settings.keys() - default.settings.keys()
    text = format_simulated_tuning(permitted)
    assert text.startswith("Simulated, with no real run, from Hadoop's defaults:")
    assert "-D mapreduce.job.reduces=" in text


def test_the_published_agents_are_refused_for_a_real_command(mrtune):
    result = mrtune("tune", "--agent", "q-learning", "--", "hadoop", "jar", "a.jar", "{output}")
    assert result.returncode == 2
    assert "--workload" in result.stderr


def test_the_json_says_that_no_real_run_was_made(mrtune):
    result = mrtune("tune", "--agent", "q-learning", "--workload", "search", "--json")
    output = json.loads(result.stdout)
    assert output["simulated"] is True
    assert output["runs"] == []
    assert output["baseline"] == "the paper's defaults, with 60 reducers"
    assert output["best_runtime_s"] < output["baseline_runtime_s"]
