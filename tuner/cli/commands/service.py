"""The commands that make up the service: `daemon`, `run` and `deploy-files`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from simulator.hadoop.permissions import PERMISSIONS

app = typer.Typer()


@app.command("daemon")
def run_daemon(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: none, and default values.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Also allow: {', '.join(PERMISSIONS)}, shrink.",
            autocompletion=lambda: [*PERMISSIONS, "shrink"],
        ),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the configuration.")] = False,
) -> None:
    """Learn from the cluster's finished jobs, and publish settings for `run`.

    \b
    Example:
      mrtune daemon --config /etc/mrtune/mrtune.yaml
    """
    import signal

    # Before the imports, which take a second and start threads.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    from tuner.service.config import create_loader
    from tuner.service.daemon import Daemon
    from tuner.service.preflight import check_directories

    load_configuration = create_loader(config, allow or [])
    if check:
        check_directories(load_configuration()[0])
        typer.echo("The configuration can be used.")
    else:
        Daemon(load_configuration).serve()


@app.command(
    "run",
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)
def run_job() -> None:
    """Run a recurring job once, with the settings published for it."""
    from tuner.wrapper.main import main

    main(sys.argv[sys.argv.index("run") + 1 :])


@app.command("deploy-files")
def write_deployment_files(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Created if it is missing.")],
) -> None:
    """Write the unit, its installer, a configuration, and `run` as one file.

    \b
    Example:
      mrtune deploy-files out && sudo out/install.sh
    """
    from tuner.service.deployment_files import write_files

    typer.echo("\n".join(map(str, write_files(directory))))
