# promtool test rules alerts_test.yml
# In each test the host "bad" has the fault. The others come close, and must raise nothing.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'batch_poll_ok{instance="bad",scheduler="slurm"}', values: 1x4 0x15 1x5}
      - {series: 'batch_poll_ok{instance="blip",scheduler="slurm"}', values: 1x4 0x3 1 0x8 1x5}
    alert_rule_test:
      - {alertname: BatchPollFailing, eval_time: 14m, exp_alerts: []}
      - alertname: BatchPollFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: critical}
            exp_annotations:
              summary: bad cannot read slurm
              description: Run `gmond-batch doctor` there. Until it is mended, other alerts are blind.
      - {alertname: BatchPollFailing, eval_time: 22m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="bad",file="/x/batch.prom"}', values: 0x40}
      - {series: 'node_textfile_mtime_seconds{instance="fresh",file="gmond_batch.prom"}', values: 0+60x40}
      - {series: 'node_textfile_mtime_seconds{instance="other",file="/x/apt.prom"}', values: 0x40}
    alert_rule_test:
      - {alertname: BatchFileStale, eval_time: 29m, exp_alerts: []}
      - alertname: BatchFileStale
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, file: /x/batch.prom, severity: critical}
            exp_annotations:
              summary: bad last wrote its figures 31m 0s ago
              description: Check that `gmond-batch run --textfile` is running there.

  - interval: 1m
    input_series:
      - {series: 'batch_poll_ok{instance="bad",scheduler="slurm"}', values: 1x4 stale}
      - {series: 'batch_poll_ok{instance="restarted",scheduler="slurm"}', values: 1x4 stale _x3 1x20}
    alert_rule_test:
      - {alertname: BatchFiguresGone, eval_time: 19m, exp_alerts: []}
      - alertname: BatchFiguresGone
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: critical}
            exp_annotations:
              summary: bad no longer reports on slurm
              description: Check that `gmond-batch run --textfile` and node_exporter are running there.

  - interval: 1m
    input_series:
      - {series: 'batch_pending_jobs{instance="bad",scheduler="slurm",cause="capacity"}', values: 7x40}
      - {series: 'batch_pending_jobs{instance="bad",scheduler="slurm",cause="held"}', values: 9x40}
      - {series: 'batch_wait_oldest_seconds{instance="bad",scheduler="slurm"}', values: 4000+60x40}
      - {series: 'batch_cpus{instance="bad",scheduler="slurm",state="free"}', values: 40x40}
      - {series: 'batch_configured_cpus{instance="bad",scheduler="slurm"}', values: 100x40}
      - {series: 'batch_pending_jobs{instance="full",scheduler="slurm",cause="capacity"}', values: 7x40}
      - {series: 'batch_wait_oldest_seconds{instance="full",scheduler="slurm"}', values: 4000+60x40}
      - {series: 'batch_cpus{instance="full",scheduler="slurm",state="free"}', values: 10x40}
      - {series: 'batch_cpus{instance="full",scheduler="slurm",state="used"}', values: 90x40}
      - {series: 'batch_configured_cpus{instance="full",scheduler="slurm"}', values: 100x40}
      - {series: 'batch_pending_jobs{instance="brisk",scheduler="slurm",cause="capacity"}', values: 7x40}
      - {series: 'batch_wait_oldest_seconds{instance="brisk",scheduler="slurm"}', values: 20x40}
      - {series: 'batch_cpus{instance="brisk",scheduler="slurm",state="free"}', values: 40x40}
      - {series: 'batch_configured_cpus{instance="brisk",scheduler="slurm"}', values: 100x40}
    alert_rule_test:
      - {alertname: BatchJobsWaitBesideFreeCpus, eval_time: 29m, exp_alerts: []}
      - alertname: BatchJobsWaitBesideFreeCpus
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, cause: capacity, severity: warning}
            exp_annotations:
              summary: 7 slurm jobs wait for room while over a quarter of the CPUs are free
              description: The scheduler may be stalled, or the jobs lack memory, GPUs or licences.

  - interval: 1m
    input_series:
      - {series: 'batch_pending_jobs{instance="bad",scheduler="torque",cause="broken"}', values: 2x70}
      - {series: 'batch_pending_jobs{instance="good",scheduler="torque",cause="broken"}', values: 0x70}
      - {series: 'batch_pending_jobs{instance="good",scheduler="torque",cause="held"}', values: 5x70}
    alert_rule_test:
      - {alertname: BatchJobsBroken, eval_time: 59m, exp_alerts: []}
      - alertname: BatchJobsBroken
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: torque, cause: broken, severity: warning}
            exp_annotations:
              summary: 2 torque jobs cannot start without repair
              description: They are in error, or need a dependency or a node that they will not get.

  - interval: 1m
    input_series:
      - {series: 'batch_stranded_gpus{instance="bad",scheduler="slurm"}', values: 3x70}
      - {series: 'batch_pending_gpus{instance="bad",scheduler="slurm"}', values: 8x70}
      - {series: 'batch_stranded_gpus{instance="unwanted",scheduler="slurm"}', values: 3x70}
      - {series: 'batch_pending_gpus{instance="unwanted",scheduler="slurm"}', values: 0x70}
    alert_rule_test:
      - {alertname: BatchGpusStranded, eval_time: 59m, exp_alerts: []}
      - alertname: BatchGpusStranded
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning}
            exp_annotations:
              summary: 3 slurm GPUs are stranded while jobs ask for GPUs
              description: They are free, but other jobs hold all the CPUs or memory of their nodes.

  - interval: 1m
    input_series:
      - {series: 'batch_nodes{instance="bad",scheduler="openpbs",state="down"}', values: 4x20}
      - {series: 'batch_nodes{instance="reboot",scheduler="openpbs",state="down"}', values: 1x8 0x11}
      - {series: 'batch_nodes{instance="reboot",scheduler="openpbs",state="offline"}', values: 6x20}
    alert_rule_test:
      - {alertname: BatchNodesDown, eval_time: 14m, exp_alerts: []}
      - alertname: BatchNodesDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: openpbs, state: down, severity: warning}
            exp_annotations:
              summary: 4 openpbs nodes are down
              description: "`gmond-batch status` names them and gives the reasons."
