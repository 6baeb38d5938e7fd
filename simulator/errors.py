"""The errors that a user can cause, each with the exit code that scripts rely on."""


class MrtuneError(Exception):
    """An error that prints as its `cause`, followed by the `hint` on how to fix it."""

    exit_code = 1

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause.removesuffix('.')}. {self.hint}" if self.hint else self.cause


class UsageError(MrtuneError):
    """The command line asks for something impossible or unsafe."""

    exit_code = 2


class ConfigurationError(MrtuneError):
    """A site file, a cluster file or the state directory cannot be used."""

    exit_code = 3


class ClusterError(MrtuneError):
    """The cluster cannot be reached, or refuses a request."""

    exit_code = 4


class JobFailedError(MrtuneError):
    """The user's command, or one of its jobs, failed."""

    exit_code = 5


class NoJobError(MrtuneError):
    """The user's command ran but started no MapReduce job."""

    exit_code = 6


class HistoryError(MrtuneError):
    """A job's history is missing, corrupt or incomplete."""

    exit_code = 7


class MissingProgramError(MrtuneError):
    """Java, Maven or the user's program is not installed."""

    exit_code = 8


class NotValidError(MrtuneError):
    """Settings failed the job, changed its output, or lost to the baseline."""

    exit_code = 9
