# The daemon's configuration. Values that are commented out show the default, or an example.
# Check it with `mrtune daemon --check --config FILE`, then `systemctl reload mrtune`.

# The cluster's site files. Default: HADOOP_CONF_DIR, then /etc/hadoop/conf.
#hadoop_conf_dir: /etc/hadoop/conf

# Where `mrtune run` finds each job's settings. Share it with edge nodes by NFS or rsync.
published_folder: /var/lib/mrtune-published

# Where to keep index.html up to date. Off by default, as the page names every user's jobs.
#report_folder: /var/lib/mrtune-report

# /health and /metrics, without a password. HOST:PORT, or off.
#listen: 127.0.0.1:9746

# How often to poll for finished jobs, and how long to keep their runs (at least 35 days).
#poll_seconds: 5
#keep_days: 90

# runtime: minimum runtime. cost: minimum memory-seconds without a longer runtime.
#objective: runtime

# Riskier settings, for every job: splits, reducers, combine, uber, heartbeat, no-speculation,
# shrink. A job's owner can allow those that concern only that job, with `mrtune run --allow`.
#allow: []

# The minimum and maximum value of a key. For example:
#ranges:
#  mapreduce.map.memory.mb: [1024, 4096]

# These jobs run unchanged, and get no advice. A queue includes its child queues.
#exclude_users: []
#exclude_queues: []

# No trial starts in these intervals of local time; confirmed settings still apply. For example:
#exclude_hours: ["08:00-18:00"]

# The maximum number of jobs with a published or running trial.
#max_trials: 20

# Kerberos, and a private certificate authority. For example:
#principal: mrtune/edge1.example.com@EXAMPLE.COM
#keytab: /etc/mrtune/mrtune.keytab
#ca_file: /etc/mrtune/ca.pem

# The rate limit over all Hadoop services. Requests are sequential, and one job's history takes four.
#requests_per_second: 400
