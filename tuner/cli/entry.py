"""The entry point of `mrtune`. `run` delays every production job, so it loads nothing else."""

import gc
import sys


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        gc.disable()  # `run` only starts a command and waits, so collections would just delay it
        from tuner.wrapper.main import main as run_wrapper

        sys.exit(run_wrapper(sys.argv[2:]))
    from tuner.cli.main import main as run_cli

    run_cli()
