from simulator.hadoop.cluster import Scheduler

FAIR = {
    "yarn.resourcemanager.scheduler.class": "a.FairScheduler",
    "yarn.scheduler.increment-allocation-mb": "512",
}


def test_the_capacity_scheduler_rounds_up_to_its_minimum_within_its_maximum():
    granted_mb = [Scheduler().get_granted_mb(request_mb) for request_mb in (1, 1024, 1025, 8192)]
    assert granted_mb == [1024, 1024, 2048, 8192]
    assert Scheduler(maximum_mb=2500).get_granted_mb(2100) == 2500


def test_the_fair_scheduler_rounds_up_to_its_increment():
    assert Scheduler.from_conf(FAIR).get_granted_mb(1025) == 1536


def test_the_fair_schedulers_newer_increment_key_overrides_the_older():
    conf = FAIR | {"yarn.resource-types.memory-mb.increment-allocation": "256 Mi"}
    assert Scheduler.from_conf(conf).get_granted_mb(1100) == 1280
