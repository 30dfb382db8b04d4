# The tests that span days, apart from the others since they take far fewer steps.
rule_files: [alerts.yml]
evaluation_interval: 30m
tests:
  - interval: 5m
    input_series:
      - {series: 'batch_nvidia_uncorrected_errors_total{instance="bad",gpu="1"}', values: 0x299 2x400}
      - {series: 'batch_nvidia_uncorrected_errors_total{instance="bad",gpu="0"}', values: 0x700}
      - {series: 'batch_nvidia_uncorrected_errors_total{instance="old",gpu="0"}', values: 5x700}
    alert_rule_test:
      - {alertname: BatchCardUncorrectedErrors, eval_time: 1470m, exp_alerts: []}
      - alertname: BatchCardUncorrectedErrors
        eval_time: 1530m
        exp_alerts:
          - exp_labels: {instance: bad, gpu: "1", severity: critical}
            exp_annotations:
              summary: GPU 1 of bad has had 2 uncorrected memory errors
              description: Its jobs' results may be wrong. Take the node out of service and test the card.
      - {alertname: BatchCardUncorrectedErrors, eval_time: 50h, exp_alerts: []}

  # A planned outage excuses neither another cluster, nor its own for more than a day.
  - interval: 5m
    input_series:
      - {series: 'batch_configured_nodes{instance="head",scheduler="slurm"}', values: 12 stale}
      - {series: 'batch_maintenance_nodes{instance="head",scheduler="slurm",state="idle"}', values: 12 stale}
      - {series: 'batch_poll_ok{instance="head",scheduler="slurm"}', values: 1 0x300}
      - {series: 'batch_poll_ok{instance="other",scheduler="slurm"}', values: 1 0x300}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples: [{labels: '{instance="other"}', value: 1}]
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{instance="other"}', value: 1}, {labels: '{instance="head"}', value: 1}]
