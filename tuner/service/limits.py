"""The sizes and times beyond which the daemon gives up on a job."""

MAX_TASK_COUNT = 20_000  # a dozen such runs, held at once to fit the model, take 500 MB
MAX_STAGE_COUNT = 50  # of one command: all other decisions wait while its model is fitted
MAX_STAGE_GAP_MS = 6 * 3_600_000  # after which a run that lacks usual stages counts as ended
