# Alerts on the metrics of gmond-batch. The thresholds are starting points: suit them to the site.
groups:
  - name: gmond_batch
    rules:
      # Nodes by state, less those under planned maintenance.
      - record: batch:unplanned_nodes
        expr: (batch_nodes - batch_maintenance_nodes) or batch_nodes

      - record: batch:maintenance_share
        expr: sum without (state) (batch_maintenance_nodes) / batch_configured_nodes

      # It lasts for a day after the last figures, as the scheduler itself may be stopped.
      - record: batch:planned_outage
        expr: last_over_time(batch:maintenance_share[1d]) >= 0.5

      # The figures themselves

      - alert: BatchPollFailing
        expr: >
          batch_poll_ok == 0
          unless on (instance) batch:planned_outage
          unless (batch_poll_ok{scheduler="nvidia"} and on () batch:planned_outage)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.scheduler }}"
          description: Run `gmond-batch doctor` there. Until it is mended, other alerts are blind.

      # node_exporter serves a file for ever, so a dead writer would look like a calm cluster.
      - alert: BatchFileStale
        expr: >
          time() - node_textfile_mtime_seconds{file=~".*batch[.]prom"} > 30 * 60
          unless on (instance) batch:planned_outage
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} last wrote its figures {{ $value | humanizeDuration }} ago"
          description: Run `gmond-batch doctor` there.

      # A collector that is stopped closes its port and removes its file.
      - alert: BatchFiguresGone
        expr: >
          max_over_time(batch_poll_ok[1d]) unless batch_poll_ok
          unless on (instance) batch:planned_outage
          unless (max_over_time(batch_poll_ok{scheduler="nvidia"}[1d]) and on () batch:planned_outage)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} no longer reports on {{ $labels.scheduler }}"
          description: Run `gmond-batch doctor` there, and check that Prometheus can scrape it.

      # The scheduler's server

      - alert: BatchControllerSlow
        expr: >
          (
            (batch_poll_duration_seconds > 10 and batch_configured_nodes)
            or batch_server_threads > 200
            or batch_server_duty_ratio > 0.95
          )
          unless batch:planned_outage
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.scheduler }} controller is slow to answer"
          description: "`gmond-batch status` shows its load and its busiest callers."

      - alert: BatchAccountingBacklog
        expr: >
          batch_accounting_backlog_messages > 100
          and delta(batch_accounting_backlog_messages[30m]) > 0
          unless batch:planned_outage
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait for {{ $labels.scheduler }}'s accounting, and more are coming"
          description: Check slurmdbd and its database. Past MaxDBDMsgs, records of jobs are lost.

      # Jobs

      - alert: BatchJobsWaitBesideFreeCpus
        expr: >
          batch_pending_jobs{cause="capacity"} > 0
          and ignoring (cause) batch_wait_oldest_seconds > 3600
          and ignoring (cause) (
            (
              (batch_cpus{state="free"} - ignoring (state) batch_withheld_cpus)
              or ignoring (state) batch_cpus{state="free"}
            ) / ignoring (state) batch_configured_cpus > 0.25
          )
          unless ignoring (cause) batch:planned_outage
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} jobs wait for room while over a quarter of the CPUs are free"
          description: The scheduler may be stalled, or the jobs lack memory, GPUs or licences.

      # A job that names a node under maintenance counts as broken, too.
      - alert: BatchJobsBroken
        expr: >
          batch_pending_jobs{cause="broken"} > 0
          unless ignoring (cause) batch:maintenance_share > 0
          unless ignoring (cause) batch:planned_outage
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} jobs cannot start without repair"
          description: "`gmond-batch status` lists them, and `gmond-batch why JOB` says what to change."

      # Over one a minute, a quarter of all that end, and three times the rate of the day before.
      - alert: BatchFailuresRising
        expr: >
          60 * avg_over_time(batch_ended_jobs_per_second{end="failed"}[15m]) > 1
          and ignoring (end) (
            avg_over_time(batch_ended_jobs_per_second{end="failed"}[15m]) > ignoring (end)
            0.25 * sum without (end) (avg_over_time(batch_ended_jobs_per_second[15m]))
          )
          unless (
            avg_over_time(batch_ended_jobs_per_second{end="failed"}[15m])
            <= 3 * avg_over_time(batch_ended_jobs_per_second{end="failed"}[1d] offset 30m)
          )
          unless ignoring (end) batch:planned_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ printf "%.1f" $value }} {{ $labels.scheduler }} jobs fail each minute, far more than usual'
          description: Look for a failing node or file system, or for one user's faulty array.

      # Nodes

      # The series ends once such a node has emptied the queue. So the alert lasts for an hour, or
      # until the node is taken out of service.
      - alert: BatchNodeFailing
        expr: >
          max_over_time(batch_node_failing[1h])
          unless ignoring (state, reason) batch_node_out
          unless ignoring (node) batch:planned_outage
        labels: {severity: critical}
        annotations:
          summary: "Job after job fails on {{ $labels.node }}"
          description: Take it out of service, and look for a full disk or a lost mount.

      - alert: BatchNodesDown
        expr: batch:unplanned_nodes{state="down"} > 0 unless ignoring (state) batch:planned_outage
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} nodes are down"
          description: "`gmond-batch status` names them and gives the reasons."

      - alert: BatchNodesDrained
        expr: >
          sum without (state) (batch:unplanned_nodes{state=~"draining|offline"})
          / batch_configured_nodes > 0.1
          unless batch:planned_outage
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.scheduler }} nodes are draining or offline"
          description: "`gmond-batch status` names them and gives the reasons."

      # GPUs

      - alert: BatchGpusStranded
        expr: batch_stranded_gpus > 0 and batch_pending_gpus > 0 unless batch:planned_outage
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} GPUs are stranded while jobs ask for GPUs"
          description: They are free, but other jobs hold all the CPUs or memory of their nodes.

      # A request for "any" type can be met by every other type.
      - alert: BatchGpuTypeSoldOut
        expr: >
          batch_gputype_pending_gpus{gputype!="any"} > 0
          and ignoring (state) batch_gputype_gpus{state="free"} == 0
          and ignoring (state) batch_gputype_gpus{state="used"} > 0
          and ignoring (gputype, cause) batch_pending_jobs{cause="capacity"} > 0
          unless ignoring (gputype) batch:planned_outage
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "No {{ $labels.gputype }} is free, and jobs ask for {{ $value }} more"
          description: "`gmond-batch status` shows the types that are free."

      - alert: BatchGpusWasted
        expr: >
          batch_wasted_gpus > 0
          and batch_pending_gpus > 0
          and ignoring (cause) batch_pending_jobs{cause="capacity"} > 0
          unless batch:planned_outage
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} booked {{ $labels.scheduler }} GPUs are idle while jobs wait for GPUs"
          description: "`gmond-batch waste` names the jobs that hold them."

      # The head node learns of faulty and lost cards through gmetad, so this needs no GPU node scraped.
      - alert: BatchGpusFaulty
        expr: batch_faulty_gpus > 0 unless batch:planned_outage
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} GPUs are faulty"
          description: "`gmond-batch status` names the cards, and gives the command that drains their nodes."

      - alert: BatchCardFaulty
        expr: batch_nvidia_health == 2
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is faulty: {{ $labels.reason }}"
          description: Jobs on it may fail. Drain the node, and then reset or replace the card.

      # The reason is left out, as it may change while the card stays degraded.
      - alert: BatchCardDegraded
        expr: max without (reason) (batch_nvidia_health) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is degraded"
          description: Jobs may go on. `gmond-batch status --backend nvidia` there gives the reason.

      # The count is that of the card's lifetime, so this is about the errors of the last day.
      - alert: BatchCardUncorrectedErrors
        expr: >
          batch_nvidia_uncorrected_errors_total > 0
          unless batch_nvidia_uncorrected_errors_total
          == last_over_time(batch_nvidia_uncorrected_errors_total[7d] offset 1d)
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has had {{ $value }} uncorrected memory errors"
          description: Its jobs' results may be wrong. Take the node out of service and test the card.

      - alert: BatchCardHot
        expr: >
          batch_nvidia_temperature_celsius >= batch_nvidia_slowdown_temperature_celsius - 3
          or (batch_nvidia_temperature_celsius >= 85 unless batch_nvidia_slowdown_temperature_celsius)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is at {{ $value }} °C"
          description: It is about to slow itself down. Check the fans and the cooling.
