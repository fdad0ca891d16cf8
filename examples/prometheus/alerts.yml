groups:
  - name: opprof
    rules:
      - alert: OpprofProgramStuck
        expr: opprof_verdict{kind="stuck"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The program on {{ $labels.instance }} is stuck."
          description: "`opprof top --pid PID` there, or `opprof report` of its snapshot, says who waits for whom."
      # One node cannot tell a hung rank on another node from a busy one.
      - alert: OpprofProgramHeldUp
        expr: opprof_held_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The program on {{ $labels.instance }} has waited for minutes without advancing."
          description: "`opprof report` of all the nodes' snapshots says who waits for whom."
