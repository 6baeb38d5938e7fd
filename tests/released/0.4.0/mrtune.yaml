hadoop_conf_dir: /etc/hadoop/conf
published_folder: /var/lib/mrtune-published
listen: 127.0.0.1:0
poll_seconds: 0.1
keep_days: 90
objective: runtime
ranges:
  mapreduce.task.io.sort.mb: [8, 512]
exclude_users: [bob]
exclude_queues: [root.adhoc]
exclude_hours: ["03:00-04:00"]
max_trials: 3
