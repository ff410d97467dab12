# Alert rules for Skerry. Each target is one cluster, so the rules keep `job` and `instance` apart.
groups:
  - name: skerry-controller
    rules:
      - alert: SkerryControllerDown
        # Of the controllers that share a label `failover`, only the leader can be scraped.
        expr: up{job="skerry"} == 0 unless on (failover) up{job="skerry", failover!=""} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Running jobs go on. Try `scontrol ping`, and see whether the token has expired.

      - alert: SkerryStandbyUnready
        expr: skerry_standby_controllers{state="unready"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A standby is down, behind, or has another slurm.conf
          description: "`scontrol ping` says which."

      - alert: SkerryCannotSave
        expr: skerry_store_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The controller refuses every change, since it cannot save its state
          description: Its log names the cause. Look at the disk under StateSaveLocation.

      - alert: SkerrySchedulerStuck
        expr: skerry_waiting_commands > 0 and rate(skerry_scheduler_cycle_seconds_count[3m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Commands wait, and the scheduler finishes no batch
          description: A sync may hang on the disk under StateSaveLocation.

      - alert: SkerryStateDiskFilling
        expr: skerry_store_free_bytes < 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanize1024 }}B are free under StateSaveLocation"
          description: The controller refuses changes once the disk is full.

      - alert: SkerryCommitsSlow
        expr: histogram_quantile(0.99, rate(skerry_commit_seconds_bucket[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over {{ $value | humanizeDuration }}"
          description: Every sbatch and every start waits for one. Look at the disk under StateSaveLocation.

      - alert: SkerrySchedulerSlow
        expr: histogram_quantile(0.99, rate(skerry_scheduler_cycle_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One scheduling cycle in a hundred takes over {{ $value | humanizeDuration }}"
          description: Changes wait meanwhile. Look at `sdiag`, and at the controller's CPU.

  - name: skerry-nodes
    rules:
      - alert: SkerryNodeDown
        # Without the state, so that the alert lasts while an unreachable node becomes a down one.
        expr: max without (state) (skerry_node_out_of_service{state=~"down|unreachable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is down or cannot be reached"
          description: "`scontrol show node {{ $labels.node }}` gives the reason."

      - alert: SkerryPartWithheld
        expr: skerry_withheld_parts{check!="administrator"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has a fault: {{ $labels.part }}, found by the check {{ $labels.check }}"
          description: "`skerry health {{ $labels.node }}` tells what it is, and what brings the part back."

      - alert: SkerryManyGpusOut
        expr: |
          sum without (state) (skerry_gpus{state=~"withheld|unavailable"})
            / sum without (state) (skerry_gpus) > 0.25
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.type }} GPUs are out of service"
          description: "`sinfo -R` gives the reasons."

      - alert: SkerryJobsUnconfined
        expr: skerry_unconfined_nodes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes cannot enforce their jobs' limit on {{ $labels.limit }}"
          description: Run `skerry doctor` on them.

  - name: skerry-jobs
    rules:
      - alert: SkerryJobsWaitLong
        expr: skerry_longest_wait_seconds > 3 * 86400
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "A job in {{ $labels.partition }} has waited {{ $value | humanizeDuration }}"
          description: "`skerry why JOB` tells what keeps it."

      - alert: SkerryGpusIdleWhileJobsWait
        expr: |
          sum without (state) (skerry_partition_gpus{state="idle"})
            / sum without (state) (skerry_partition_gpus) > 0.25
          and skerry_pending_gpus > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the GPUs in {{ $labels.partition }} are idle while jobs wait for GPUs"
          description: Limits, or a shortage of CPUs or memory, may keep them. Look at the reasons in `squeue`.

      - alert: SkerryPlacementsPoor
        expr: |
          sum without (link, fit) (increase(skerry_gpu_sets_placed_total{fit="worse"}[6h]))
            / (sum without (link, fit) (increase(skerry_gpu_sets_placed_total[6h])) >= 20) > 0.25
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of new GPU sets have slower links than their node could give"
          description: Small jobs may be breaking up the nodes. `--gpu-topology=require` makes a job wait for the best.
