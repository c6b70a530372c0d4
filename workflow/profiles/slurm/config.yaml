# Partition, account, queue size and caps are the study's `compute: {cluster: ...}` settings.
executor: slurm
# sacct needs an accounting database, and misses jobs that were cancelled.
slurm-status-command: squeue
# Each retry doubles memory and time, and continues from the job's saved state.
retries: 3
latency-wait: 60
# Reading, selecting and tabulating are too small to queue for, and run on the login node.
local-cores: 4
