"""The text of `mrtune sandbox up` and `mrtune sandbox status`."""

from connectors.sandbox import Status


def format_sandbox_status(status: Status) -> str:
    if not any(status.daemons.values()):
        return "The sandbox is stopped."
    state = "running" if status.running else "only partly running; `mrtune sandbox up` repairs it"
    lines = [
        f"The sandbox is {state}.",
        f"Hadoop {status.hadoop}, with the {status.scheduler} scheduler:",
    ]
    if status.hosts:
        lines.insert(1, f"{status.hosts.format_options()}; reachable only under `sandbox exec`.")
    for name, pid in status.daemons.items():
        process = f"pid {pid}" if pid else "stopped"
        lines.append(f"  {name:<17}{process:<13}{status.urls.get(name, '')}".rstrip())
    lines += [f"Configuration: {status.conf_dir}", f"Logs: {status.log_dir}"]
    return "\n".join(lines)
