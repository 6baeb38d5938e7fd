"""Predicts Hadoop's job counters."""

from simulator.mapreduce.dataflow.job_flow import Dataflow, classify_maps_exactly, compute_dataflow
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch


def compute_counters(
    workload: Workload, changes: Batch, compression_ratio: float = 1.0
) -> dict[str, int]:
    """Return the counters for `changes`, a batch of one row, from every split's own size."""
    flow = compute_dataflow(workload, changes, classify_maps_exactly)
    counters = {
        "TOTAL_LAUNCHED_MAPS": flow.map_count.sum(),
        "TOTAL_LAUNCHED_REDUCES": flow.reduce_count.sum(),
        "BYTES_READ": workload.input.total_bytes,
        "MAP_INPUT_RECORDS": workload.input_records,
        "MAP_OUTPUT_RECORDS": workload.map_records,
        "BYTES_WRITTEN": workload.output_bytes,
        "SPILLED_RECORDS": 0,
    }
    if flow.reduce_count.sum():
        counters |= _compute_shuffle_counters(workload, flow, compression_ratio)
    return {name: round(float(value)) for name, value in counters.items()}


def _compute_shuffle_counters(
    workload: Workload, flow: Dataflow, compression_ratio: float
) -> dict[str, float]:
    maps = flow.maps

    def sum_over_maps(values: Array) -> float:
        return float((values * flow.map_count).sum())

    output_bytes = sum_over_maps(flow.map_output)
    output_records = sum_over_maps(maps.final)

    def count_reduce_records(reducer_bytes: Array) -> float:
        return float((reducer_bytes * flow.reduce_count).sum() / output_bytes * output_records)

    map_spilled = sum_over_maps(maps.spilled)
    reduce_spilled = count_reduce_records(flow.reduces.read_back)
    counters = {
        "MAP_OUTPUT_BYTES": workload.map_bytes,
        "MAP_OUTPUT_MATERIALIZED_BYTES": output_bytes * compression_ratio,
        "REDUCE_SHUFFLE_BYTES": output_bytes * compression_ratio,
        "REDUCE_INPUT_RECORDS": count_reduce_records(flow.reduces.reduced),
        "REDUCE_INPUT_GROUPS": workload.groups,
        "MAP_SPILLS": sum_over_maps(maps.spills),
        "MAP_SPILLED_RECORDS": map_spilled,
        "REDUCE_SPILLED_RECORDS": reduce_spilled,
        "SPILLED_RECORDS": map_spilled + reduce_spilled,
    }
    if workload.combiner:
        combiner_input = flow.map_records + maps.combined_again * maps.first_written
        combiner_output = maps.first_written + maps.combined_again * maps.final
        counters["COMBINE_INPUT_RECORDS"] = sum_over_maps(combiner_input)
        counters["COMBINE_OUTPUT_RECORDS"] = sum_over_maps(combiner_output)
    return counters
