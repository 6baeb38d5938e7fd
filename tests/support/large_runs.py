"""Synthetic runs of any size, on many nodes, with the counters of a real terasort's tasks."""

import heapq
import random
from dataclasses import replace

from tests.support.real_runs import load_first_job


def build_large_run(map_count, reduce_count, node_count, slots_per_node=8, failure_rate=0.002):
    """Return a run whose first node is slow and whose first reducer is skewed."""
    template = load_first_job("terasort")
    generator = random.Random(0)
    attempts = []
    now_ms = template.submit_ms + 8000
    for kind, task_count in (("map", map_count), ("reduce", reduce_count)):
        template_attempt = template.get_successful_attempts(kind)[0]
        free_slots = [
            (now_ms + generator.randrange(3000), node)
            for node in range(node_count)
            for _ in range(slots_per_node)
        ]
        heapq.heapify(free_slots)
        task = 0
        while task < task_count:
            start_ms, node = heapq.heappop(free_slots)
            slowdown = (1.8 if node == 0 else 1) * (3 if (kind, task) == ("reduce", 0) else 1)
            duration_ms = round(40_000 * slowdown * generator.lognormvariate(0, 0.15))
            failed = generator.random() < failure_rate
            attempt = template_attempt._replace(
                task=task,
                state="FAILED" if failed else "SUCCEEDED",
                host=f"worker{node}.example.com:8041",
                start_ms=start_ms,
                input_done_ms=start_ms + duration_ms * (8 if kind == "map" else 4) // 10,
                merge_done_ms=None if kind == "map" else start_ms + duration_ms // 2,
                finish_ms=start_ms + duration_ms,
                diagnostics="Error: Java heap space" if failed else "",
            )
            attempts.append(attempt)
            heapq.heappush(free_slots, (attempt.finish_ms + 1000, node))
            if not failed:
                task += 1
        now_ms = max(attempt.finish_ms for attempt in attempts)
    return replace(
        template,
        maps=map_count,
        reduces=reduce_count,
        attempts=attempts,
        finish_ms=now_ms + 500,
        counters={
            name: total * map_count // template.maps for name, total in template.counters.items()
        },
    )
