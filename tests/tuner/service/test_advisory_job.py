"""A job that `run` does not launch."""

from simulator.hadoop.mapreduce import keys
from simulator.units import DAY_MS
from tests.support.cli import invoke_mrtune


def test_it_gets_advice_and_shows_whether_that_helped(service):
    def run_job(settings, **options):
        service.clock.advance(DAY_MS)
        service.finish(None, [service.simulate_run(settings, **options)])

    run_job({keys.LAUNCH_METADATA: "[[[not a stamp"})
    run_job({})
    advised = service.job
    assert (advised.status, advised.measured) == ("advice", False)
    assert advised.possible_s > 0
    assert "Needs --allow spills" in invoke_mrtune("show", advised.id).stdout
    run_job(advised.settings, size=1.4)
    assert (service.job.status, service.job.measured) == ("adopted", True)
    assert service.job.saved_s > 5
    run_job(advised.settings, slowdown=3)
    assert service.job.needs_attention
    assert not service.read_published_files()
