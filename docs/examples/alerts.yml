# Alerts for Prometheus, on the metrics of docs/api.md. Every agent reports its own view of the whole
# cluster, so the rules about the cluster take the worst of the views.
groups:
  - name: shoal-agents
    rules:
      - alert: ShoalAgentUnreachable
        expr: up{job="shoal"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: ShoalDiskFailing
        expr: shoal_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its disk: 'shoal status' there says why"
      - alert: ShoalNoQuorum
        expr: shoal_quorate == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches fewer than half of the machines"
      - alert: ShoalAgentBehind
        expr: shoal_synced == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not caught up with its peers"
      - alert: ShoalAgentRestarting
        expr: changes(shoal_start_time_seconds[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting: see its log"
  - name: shoal-cluster
    rules:
      - alert: ShoalMachinesDead
        expr: max(shoal_nodes{state="dead"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} machines are dead: 'shoal nodes' names them"
      - alert: ShoalMachinesBarred
        expr: max(shoal_bars) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Machines fail jobs that succeed elsewhere: 'shoal status' names them"
      - alert: ShoalMachinesStandAside
        expr: max(shoal_faulty_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} machines take no tasks: 'shoal status' gives the causes"
      - alert: ShoalQueueStuck
        expr: max by (queue) (shoal_queue_pending_tasks > 0 and shoal_queue_running_tasks == 0)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tasks wait in {{ $labels.queue }} and none runs: ask 'shoal why' about its jobs"
      - alert: ShoalLimitExhausted
        expr: max by (limit) (shoal_limit_used >= shoal_limit_max > 0)
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "All of the limit {{ $labels.limit }} has been in use for hours"
