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
