# Alerts on the metrics of gmond-batch. The thresholds are starting points: suit them to the site.
groups:
  - name: gmond_batch
    rules:
      - alert: BatchPollFailing
        expr: batch_poll_ok == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.scheduler }}"
          description: Run `gmond-batch doctor` there. Until it is mended, other alerts are blind.

      # node_exporter serves a file for ever, so a dead writer would look like a calm cluster.
      - alert: BatchFileStale
        expr: time() - node_textfile_mtime_seconds{file=~".*batch[.]prom"} > 30 * 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} last wrote its figures {{ $value | humanizeDuration }} ago"
          description: Check that `gmond-batch run --textfile` is running there.

      # A writer that is stopped removes its file.
      - alert: BatchFiguresGone
        expr: max_over_time(batch_poll_ok[1d]) unless batch_poll_ok
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} no longer reports on {{ $labels.scheduler }}"
          description: Check that `gmond-batch run --textfile` and node_exporter are running there.

      - alert: BatchJobsWaitBesideFreeCpus
        expr: >
          batch_pending_jobs{cause="capacity"} > 0
          and ignoring (cause) batch_wait_oldest_seconds > 3600
          and ignoring (cause) (batch_cpus{state="free"} / ignoring (state) batch_configured_cpus > 0.25)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} jobs wait for room while over a quarter of the CPUs are free"
          description: The scheduler may be stalled, or the jobs lack memory, GPUs or licences.

      - alert: BatchJobsBroken
        expr: batch_pending_jobs{cause="broken"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} jobs cannot start without repair"
          description: They are in error, or need a dependency or a node that they will not get.

      - alert: BatchGpusStranded
        expr: batch_stranded_gpus > 0 and batch_pending_gpus > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} GPUs are stranded while jobs ask for GPUs"
          description: They are free, but other jobs hold all the CPUs or memory of their nodes.

      - alert: BatchNodesDown
        expr: batch_nodes{state="down"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.scheduler }} nodes are down"
          description: "`gmond-batch status` names them and gives the reasons."
