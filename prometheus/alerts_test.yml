# promtool test rules *_test.yml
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
              description: Run `gmond-batch doctor` there.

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
              description: Run `gmond-batch doctor` there, and check that Prometheus can scrape it.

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
      - {series: 'batch_pending_jobs{instance="reserved",scheduler="slurm",cause="capacity"}', values: 7x40}
      - {series: 'batch_wait_oldest_seconds{instance="reserved",scheduler="slurm"}', values: 4000+60x40}
      - {series: 'batch_cpus{instance="reserved",scheduler="slurm",state="free"}', values: 40x40}
      - {series: 'batch_withheld_cpus{instance="reserved",scheduler="slurm"}', values: 30x40}
      - {series: 'batch_configured_cpus{instance="reserved",scheduler="slurm"}', values: 100x40}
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
      - {series: 'batch_pending_jobs{instance="planned",scheduler="slurm",cause="broken"}', values: 1x70}
      - {series: 'batch_maintenance_nodes{instance="planned",scheduler="slurm",state="offline"}', values: 4x70}
      - {series: 'batch_configured_nodes{instance="planned",scheduler="slurm"}', values: 12x70}
    alert_rule_test:
      - {alertname: BatchJobsBroken, eval_time: 59m, exp_alerts: []}
      - alertname: BatchJobsBroken
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: torque, cause: broken, severity: warning}
            exp_annotations:
              summary: 2 torque jobs cannot start without repair
              description: "`gmond-batch status` lists them, and `gmond-batch why JOB` says what to change."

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
      - {series: 'batch_nodes{instance="planned",scheduler="slurm",state="down"}', values: 4x20}
      - {series: 'batch_maintenance_nodes{instance="planned",scheduler="slurm",state="down"}', values: 4x20}
    alert_rule_test:
      - {alertname: BatchNodesDown, eval_time: 14m, exp_alerts: []}
      - alertname: BatchNodesDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: openpbs, state: down, severity: warning}
            exp_annotations:
              summary: 4 openpbs nodes are down
              description: "`gmond-batch status` names them and gives the reasons."

  - interval: 1m
    input_series:
      - {series: 'batch_poll_duration_seconds{instance="bad",scheduler="slurm"}', values: 0.07x4 24x20}
      - {series: 'batch_configured_nodes{instance="bad",scheduler="slurm"}', values: 12x25}
      - {series: 'batch_server_threads{instance="bad",scheduler="other"}', values: 3x4 256x20}
      - {series: 'batch_server_duty_ratio{instance="bad",scheduler="htcondor"}', values: 0.2x4 0.99x20}
      - {series: 'batch_poll_duration_seconds{instance="blip",scheduler="slurm"}', values: 0.07x4 24x3 0.07x20}
      - {series: 'batch_configured_nodes{instance="blip",scheduler="slurm"}', values: 12x25}
      - {series: 'batch_server_threads{instance="blip",scheduler="slurm"}', values: 20x25}
      - {series: 'batch_poll_duration_seconds{instance="cards",scheduler="nvidia"}', values: 24x25}
    alert_rule_test:
      - {alertname: BatchControllerSlow, eval_time: 14m, exp_alerts: []}
      - alertname: BatchControllerSlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning}
            exp_annotations:
              summary: The slurm controller is slow to answer
              description: "`gmond-batch status` shows its load and its busiest callers."
          - exp_labels: {instance: bad, scheduler: other, severity: warning}
            exp_annotations:
              summary: The other controller is slow to answer
              description: "`gmond-batch status` shows its load and its busiest callers."
          - exp_labels: {instance: bad, scheduler: htcondor, severity: warning}
            exp_annotations:
              summary: The htcondor controller is slow to answer
              description: "`gmond-batch status` shows its load and its busiest callers."

  - interval: 1m
    input_series:
      - {series: 'batch_accounting_backlog_messages{instance="bad",scheduler="slurm"}', values: 0+30x30}
      - {series: 'batch_accounting_backlog_messages{instance="recovering",scheduler="slurm"}', values: 9000-100x30}
      - {series: 'batch_accounting_backlog_messages{instance="small",scheduler="slurm"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: BatchAccountingBacklog, eval_time: 18m, exp_alerts: []}
      - alertname: BatchAccountingBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning}
            exp_annotations:
              summary: 600 messages wait for slurm's accounting, and more are coming
              description: Check slurmdbd and its database. Past MaxDBDMsgs, records of jobs are lost.

  - interval: 1m
    input_series:
      - {series: 'batch_ended_jobs_per_second{instance="bad",scheduler="slurm",end="failed"}', values: 0x64 0.1x20 0x20}
      - {series: 'batch_ended_jobs_per_second{instance="bad",scheduler="slurm",end="completed"}', values: 0.05x105}
      - {series: 'batch_ended_jobs_per_second{instance="burst",scheduler="slurm",end="failed"}', values: 0x59 0.32x4 0x40}
      - {series: 'batch_ended_jobs_per_second{instance="burst",scheduler="slurm",end="completed"}', values: 0.05x105}
      - {series: 'batch_ended_jobs_per_second{instance="always",scheduler="slurm",end="failed"}', values: 0.32x105}
      - {series: 'batch_ended_jobs_per_second{instance="busy",scheduler="slurm",end="failed"}', values: 0x59 0.32x4 0x40}
      - {series: 'batch_ended_jobs_per_second{instance="busy",scheduler="slurm",end="completed"}', values: 5x105}
      - {series: 'batch_ended_jobs_per_second{instance="few",scheduler="slurm",end="failed"}', values: 0x59 0.01x45}
    alert_rule_test:
      - {alertname: BatchFailuresRising, eval_time: 59m, exp_alerts: []}
      # The rate is steady for all 15 minutes, which hold one sample fewer in Prometheus 3 than in 2.
      - alertname: BatchFailuresRising
        eval_time: 85m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning, end: failed}
            exp_annotations:
              summary: 6.0 slurm jobs fail each minute, far more than usual
              description: Look for a failing node or file system, or for one user's faulty array.
      - {alertname: BatchFailuresRising, eval_time: 104m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{instance="burst"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'batch_node_failing{instance="bad",scheduler="slurm",node="n7"}', values: _x5 1x4 stale}
      - {series: 'batch_node_failing{instance="drained",scheduler="slurm",node="n7"}', values: _x5 1x4 stale}
      - {series: 'batch_node_out{instance="drained",scheduler="slurm",node="n7",state="offline",reason="fails"}', values: _x8 1x70}
    alert_rule_test:
      - {alertname: BatchNodeFailing, eval_time: 4m, exp_alerts: []}
      - alertname: BatchNodeFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, node: n7, severity: critical}
            exp_annotations:
              summary: Job after job fails on n7
              description: Take it out of service, and look for a full disk or a lost mount.
      - {alertname: BatchNodeFailing, eval_time: 75m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'batch_nodes{instance="bad",scheduler="slurm",state="offline"}', values: 3x40}
      - {series: 'batch_nodes{instance="bad",scheduler="slurm",state="draining"}', values: 2x40}
      - {series: 'batch_configured_nodes{instance="bad",scheduler="slurm"}', values: 12x40}
      - {series: 'batch_nodes{instance="one",scheduler="slurm",state="offline"}', values: 1x40}
      - {series: 'batch_configured_nodes{instance="one",scheduler="slurm"}', values: 12x40}
      - {series: 'batch_nodes{instance="planned",scheduler="slurm",state="offline"}', values: 5x40}
      - {series: 'batch_maintenance_nodes{instance="planned",scheduler="slurm",state="offline"}', values: 4x40}
      - {series: 'batch_configured_nodes{instance="planned",scheduler="slurm"}', values: 12x40}
    alert_rule_test:
      - {alertname: BatchNodesDrained, eval_time: 29m, exp_alerts: []}
      - alertname: BatchNodesDrained
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning}
            exp_annotations:
              summary: 41.67% of the slurm nodes are draining or offline
              description: "`gmond-batch status` names them and gives the reasons."

  - interval: 1m
    input_series:
      - {series: 'batch_gputype_pending_gpus{instance="bad",scheduler="slurm",gputype="a100"}', values: 3x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="a100",state="used"}', values: 6x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="a100",state="free"}', values: 0x70}
      - {series: 'batch_gputype_pending_gpus{instance="bad",scheduler="slurm",gputype="v100"}', values: 3x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="v100",state="used"}', values: 2x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="v100",state="free"}', values: 10x70}
      - {series: 'batch_gputype_pending_gpus{instance="bad",scheduler="slurm",gputype="h100"}', values: 0x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="h100",state="used"}', values: 8x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="h100",state="free"}', values: 0x70}
      - {series: 'batch_gputype_pending_gpus{instance="bad",scheduler="slurm",gputype="any"}', values: 3x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="any",state="used"}', values: 2x70}
      - {series: 'batch_gputype_gpus{instance="bad",scheduler="slurm",gputype="any",state="free"}', values: 0x70}
      - {series: 'batch_pending_jobs{instance="bad",scheduler="slurm",cause="capacity"}', values: 3x70}
      - {series: 'batch_gputype_pending_gpus{instance="held",scheduler="slurm",gputype="a100"}', values: 3x70}
      - {series: 'batch_gputype_gpus{instance="held",scheduler="slurm",gputype="a100",state="used"}', values: 6x70}
      - {series: 'batch_gputype_gpus{instance="held",scheduler="slurm",gputype="a100",state="free"}', values: 0x70}
      - {series: 'batch_pending_jobs{instance="held",scheduler="slurm",cause="capacity"}', values: 0x70}
    alert_rule_test:
      - {alertname: BatchGpuTypeSoldOut, eval_time: 59m, exp_alerts: []}
      - alertname: BatchGpuTypeSoldOut
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, gputype: a100, severity: info}
            exp_annotations:
              summary: No a100 is free, and jobs ask for 3 more
              description: "`gmond-batch status` shows the types that are free."

  - interval: 1m
    input_series:
      - {series: 'batch_wasted_gpus{instance="bad",scheduler="slurm"}', values: 4x40}
      - {series: 'batch_pending_gpus{instance="bad",scheduler="slurm"}', values: 2x40}
      - {series: 'batch_pending_jobs{instance="bad",scheduler="slurm",cause="capacity"}', values: 1x40}
      - {series: 'batch_wasted_gpus{instance="unwanted",scheduler="slurm"}', values: 4x40}
      - {series: 'batch_pending_gpus{instance="unwanted",scheduler="slurm"}', values: 0x40}
      - {series: 'batch_pending_jobs{instance="unwanted",scheduler="slurm",cause="capacity"}', values: 1x40}
      - {series: 'batch_wasted_gpus{instance="held",scheduler="slurm"}', values: 4x40}
      - {series: 'batch_pending_gpus{instance="held",scheduler="slurm"}', values: 2x40}
      - {series: 'batch_pending_jobs{instance="held",scheduler="slurm",cause="capacity"}', values: 0x40}
      - {series: 'batch_wasted_gpus{instance="busy",scheduler="slurm"}', values: 0x40}
      - {series: 'batch_pending_gpus{instance="busy",scheduler="slurm"}', values: 2x40}
      - {series: 'batch_pending_jobs{instance="busy",scheduler="slurm",cause="capacity"}', values: 1x40}
    alert_rule_test:
      - {alertname: BatchGpusWasted, eval_time: 29m, exp_alerts: []}
      - alertname: BatchGpusWasted
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: warning}
            exp_annotations:
              summary: 4 booked slurm GPUs are idle while jobs wait for GPUs
              description: "`gmond-batch waste` names the jobs that hold them."

  - interval: 1m
    input_series:
      - {series: 'batch_nvidia_temperature_celsius{instance="bad",gpu="0"}', values: 87x15}
      - {series: 'batch_nvidia_slowdown_temperature_celsius{instance="bad",gpu="0"}', values: 89x15}
      - {series: 'batch_nvidia_temperature_celsius{instance="bad",gpu="1"}', values: 87x15}
      - {series: 'batch_nvidia_temperature_celsius{instance="tough",gpu="0"}', values: 87x15}
      - {series: 'batch_nvidia_slowdown_temperature_celsius{instance="tough",gpu="0"}', values: 95x15}
      - {series: 'batch_nvidia_temperature_celsius{instance="warm",gpu="0"}', values: 80x15}
    alert_rule_test:
      - {alertname: BatchCardHot, eval_time: 9m, exp_alerts: []}
      - alertname: BatchCardHot
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, gpu: "0", severity: warning}
            exp_annotations:
              summary: GPU 0 of bad is at 87 °C
              description: It is about to slow itself down. Check the fans and the cooling.
          - exp_labels: {instance: bad, gpu: "1", severity: warning}
            exp_annotations:
              summary: GPU 1 of bad is at 87 °C
              description: It is about to slow itself down. Check the fans and the cooling.

  - interval: 1m
    input_series:
      - {series: 'batch_faulty_gpus{instance="bad",scheduler="slurm"}', values: 0x4 2x10 0x5}
      - {series: 'batch_faulty_gpus{instance="blip",scheduler="slurm"}', values: 0x7 4x3 0x10}
    alert_rule_test:
      - {alertname: BatchGpusFaulty, eval_time: 9m, exp_alerts: []}
      - alertname: BatchGpusFaulty
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, scheduler: slurm, severity: critical}
            exp_annotations:
              summary: 2 slurm GPUs are faulty
              description: "`gmond-batch status` names the cards, and gives the command that drains their nodes."
      - {alertname: BatchGpusFaulty, eval_time: 17m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'batch_nvidia_health{instance="bad",gpu="0"}', values: 0x45}
      - {series: 'batch_nvidia_health{instance="bad",gpu="1",reason="is slowed by heat"}', values: 1x19 stale}
      - {series: 'batch_nvidia_health{instance="bad",gpu="1",reason="has memory errors"}', values: _x20 1x25}
      - {series: 'batch_nvidia_health{instance="bad",gpu="2",reason="needs a reset"}', values: _x5 2x34 stale}
      - {series: 'batch_nvidia_health{instance="blip",gpu="0",reason="is slowed by heat"}', values: _x25 1x10 stale}
    alert_rule_test:
      - {alertname: BatchCardFaulty, eval_time: 4m, exp_alerts: []}
      - alertname: BatchCardFaulty
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, gpu: "2", reason: needs a reset, severity: critical}
            exp_annotations:
              summary: "GPU 2 of bad is faulty: needs a reset"
              description: Jobs on it may fail. Drain the node, and then reset or replace the card.
      - {alertname: BatchCardFaulty, eval_time: 41m, exp_alerts: []}
      - {alertname: BatchCardDegraded, eval_time: 29m, exp_alerts: []}
      - alertname: BatchCardDegraded
        eval_time: 36m
        exp_alerts:
          - exp_labels: {instance: bad, gpu: "1", severity: warning}
            exp_annotations:
              summary: GPU 1 of bad is degraded
              description: Jobs may go on. `gmond-batch status --backend nvidia` there gives the reason.

  # A planned outage. Its window opens after 10 minutes, and much goes wrong in it. Two hours later
  # the scheduler is stopped, and an hour after that the hosts are turned off.
  - interval: 1m
    input_series:
      - {series: 'batch_configured_nodes{instance="head",scheduler="slurm"}', values: 12x9 12x120 stale}
      - {series: 'batch_nodes{instance="head",scheduler="slurm",state="down"}', values: 0x9 4x120 stale}
      - {series: 'batch_maintenance_nodes{instance="head",scheduler="slurm",state="down"}', values: 0x9 4x120 stale}
      - {series: 'batch_nodes{instance="head",scheduler="slurm",state="offline"}', values: 0x9 5x120 stale}
      - {series: 'batch_maintenance_nodes{instance="head",scheduler="slurm",state="offline"}', values: 0x9 5x120 stale}
      - {series: 'batch_maintenance_nodes{instance="head",scheduler="slurm",state="idle"}', values: 0x9 3x120 stale}
      - {series: 'batch_node_failing{instance="head",scheduler="slurm",node="n7"}', values: _x10 1x4 stale}
      - {series: 'batch_pending_jobs{instance="head",scheduler="slurm",cause="broken"}', values: 0x9 9x120 stale}
      - {series: 'batch_pending_jobs{instance="head",scheduler="slurm",cause="capacity"}', values: 9x9 9x120 stale}
      - {series: 'batch_wait_oldest_seconds{instance="head",scheduler="slurm"}', values: 0x9 9000x120 stale}
      - {series: 'batch_cpus{instance="head",scheduler="slurm",state="free"}', values: 0x9 48x120 stale}
      - {series: 'batch_configured_cpus{instance="head",scheduler="slurm"}', values: 100x9 100x120 stale}
      - {series: 'batch_stranded_gpus{instance="head",scheduler="slurm"}', values: 0x9 2x120 stale}
      - {series: 'batch_faulty_gpus{instance="head",scheduler="slurm"}', values: 0x9 4x120 stale}
      - {series: 'batch_wasted_gpus{instance="head",scheduler="slurm"}', values: 0x9 2x120 stale}
      - {series: 'batch_pending_gpus{instance="head",scheduler="slurm"}', values: 8x9 8x120 stale}
      - {series: 'batch_gputype_pending_gpus{instance="head",scheduler="slurm",gputype="a100"}', values: 8x9 8x120 stale}
      - {series: 'batch_gputype_gpus{instance="head",scheduler="slurm",gputype="a100",state="used"}', values: 2x9 2x120 stale}
      - {series: 'batch_gputype_gpus{instance="head",scheduler="slurm",gputype="a100",state="free"}', values: 4x9 0x120 stale}
      - {series: 'batch_ended_jobs_per_second{instance="head",scheduler="slurm",end="failed"}', values: 0x9 1x120 stale}
      - {series: 'batch_poll_duration_seconds{instance="head",scheduler="slurm"}', values: 0.1x9 24x120 stale}
      - {series: 'batch_accounting_backlog_messages{instance="head",scheduler="slurm"}', values: 0x9 0+30x120 stale}
      - {series: 'batch_poll_ok{instance="head",scheduler="slurm"}', values: 1x130 0x59 stale}
      - {series: 'batch_poll_ok{instance="gpu1",scheduler="nvidia"}', values: 1x30 0x59 stale}
      - {series: 'node_textfile_mtime_seconds{instance="head",file="batch.prom"}', values: 0+60x130 7800x110}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[4h])
        eval_time: 4h
        exp_samples: []
