# For `promtool test rules`. Beside each series that must fire lies one, of the instance `well`, that must not.
rule_files: [../../../../deploy/monitoring/alerts.yml]

tests:
  - name: the controller
    interval: 1m
    input_series:
      - {series: 'up{job="skerry",instance="ill"}', values: 0x30}
      - {series: 'up{job="skerry",instance="well"}', values: 1x18 0 0 1x10}
      - {series: 'up{job="other",instance="well"}', values: 0x30}
      - {series: 'skerry_store_stalled{instance="ill"}', values: 1x30}
      - {series: 'skerry_store_stalled{instance="well"}', values: 0x30}
      - {series: 'up{job="skerry",instance="standby",failover="tux"}', values: 0x30}
      - {series: 'up{job="skerry",instance="leader",failover="tux"}', values: 1x30}
      - {series: 'skerry_standby_controllers{instance="ill",state="unready"}', values: 1x30}
      - {series: 'skerry_standby_controllers{instance="well",state="ready"}', values: 2x30}
      - {series: 'skerry_store_free_bytes{instance="ill"}', values: 104857600x30}
      - {series: 'skerry_store_free_bytes{instance="well"}', values: 2147483648x30}
      - {series: 'skerry_waiting_commands{instance="ill"}', values: 5x30}
      - {series: 'skerry_waiting_commands{instance="well"}', values: 5x30}
      - {series: 'skerry_scheduler_cycle_seconds_count{instance="ill"}', values: 7x30}
      - {series: 'skerry_scheduler_cycle_seconds_count{instance="well"}', values: 7+1x30}
      - {series: 'skerry_scheduler_cycle_seconds_bucket{instance="ill",le="1"}', values: 0+90x30}
      - {series: 'skerry_scheduler_cycle_seconds_bucket{instance="ill",le="5"}', values: 0+90x30}
      - {series: 'skerry_scheduler_cycle_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x30}
      - {series: 'skerry_scheduler_cycle_seconds_bucket{instance="well",le="1"}', values: 0+100x30}
      - {series: 'skerry_scheduler_cycle_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x30}
      - {series: 'skerry_commit_seconds_bucket{instance="ill",le="1"}', values: 0+90x30}
      - {series: 'skerry_commit_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x30}
      - {series: 'skerry_commit_seconds_bucket{instance="well",le="0.5"}', values: 0+100x30}
      - {series: 'skerry_commit_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: SkerryControllerDown
        exp_alerts:
          - exp_labels: {job: skerry, instance: ill, severity: critical}
            exp_annotations:
              summary: ill cannot be scraped
              description: Running jobs go on. Try `scontrol ping`, and see whether the token has expired.
      - eval_time: 20m
        alertname: SkerryStandbyUnready
        exp_alerts:
          - exp_labels: {instance: ill, state: unready, severity: warning}
            exp_annotations:
              summary: A standby is down, behind, or has another slurm.conf
              description: "`scontrol ping` says which."
      - eval_time: 20m
        alertname: SkerryCannotSave
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: The controller refuses every change, since it cannot save its state
              description: Its log names the cause. Look at the disk under StateSaveLocation.
      - eval_time: 20m
        alertname: SkerrySchedulerStuck
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: Commands wait, and the scheduler finishes no batch
              description: A sync may hang on the disk under StateSaveLocation.
      - eval_time: 20m
        alertname: SkerryStateDiskFilling
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: Only 100MiB are free under StateSaveLocation
              description: The controller refuses changes once the disk is full.
      - eval_time: 20m
        alertname: SkerryCommitsSlow
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: One commit in a hundred takes over 1s
              description: Every sbatch and every start waits for one. Look at the disk under StateSaveLocation.
      - eval_time: 20m
        alertname: SkerrySchedulerSlow
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: One scheduling cycle in a hundred takes over 5s
              description: Changes wait meanwhile. Look at `sdiag`, and at the controller's CPU.

  - name: the nodes
    interval: 1m
    input_series:
      - {series: 'skerry_node_out_of_service{instance="ill",node="n1",state="unreachable"}', values: 1x4 stale}
      - {series: 'skerry_node_out_of_service{instance="ill",node="n1",state="down"}', values: _x5 1x25}
      - {series: 'skerry_node_out_of_service{instance="well",node="n2",state="drained"}', values: 1x30}
      - {series: 'skerry_withheld_parts{instance="ill",node="n3",part="gpu",check="Xid"}', values: 1x30}
      - {series: 'skerry_withheld_parts{instance="well",node="n3",part="gpu",check="administrator"}', values: 1x30}
      - {series: 'skerry_gpus{instance="ill",type="a100",state="idle"}', values: 8x30}
      - {series: 'skerry_gpus{instance="ill",type="a100",state="withheld"}', values: 1x30}
      - {series: 'skerry_gpus{instance="ill",type="a100",state="unavailable"}', values: 7x30}
      - {series: 'skerry_gpus{instance="well",type="a100",state="allocated"}', values: 15x30}
      - {series: 'skerry_gpus{instance="well",type="a100",state="withheld"}', values: 1x30}
      - {series: 'skerry_unconfined_nodes{instance="ill",limit="memory"}', values: 2x30}
    alert_rule_test:
      - eval_time: 11m
        alertname: SkerryNodeDown
        exp_alerts:
          - exp_labels: {instance: ill, node: n1, severity: warning}
            exp_annotations:
              summary: n1 is down or cannot be reached
              description: "`scontrol show node n1` gives the reason."
      - eval_time: 20m
        alertname: SkerryPartWithheld
        exp_alerts:
          - exp_labels: {instance: ill, node: n3, part: gpu, check: Xid, severity: warning}
            exp_annotations:
              summary: "n3 has a fault: gpu, found by the check Xid"
              description: "`skerry health n3` tells what it is, and what brings the part back."
      - eval_time: 20m
        alertname: SkerryManyGpusOut
        exp_alerts:
          - exp_labels: {instance: ill, type: a100, severity: critical}
            exp_annotations:
              summary: 50% of the a100 GPUs are out of service
              description: "`sinfo -R` gives the reasons."
      - eval_time: 20m
        alertname: SkerryJobsUnconfined
        exp_alerts:
          - exp_labels: {instance: ill, limit: memory, severity: warning}
            exp_annotations:
              summary: 2 nodes cannot enforce their jobs' limit on memory
              description: Run `skerry doctor` on them.

  - name: the jobs
    interval: 1m
    input_series:
      - {series: 'skerry_longest_wait_seconds{instance="ill",partition="gpu"}', values: 345600x180}
      - {series: 'skerry_longest_wait_seconds{instance="well",partition="gpu"}', values: 86400x180}
      - {series: 'skerry_partition_gpus{instance="ill",partition="gpu",state="idle"}', values: 8x180}
      - {series: 'skerry_partition_gpus{instance="ill",partition="gpu",state="allocated"}', values: 8x180}
      - {series: 'skerry_pending_gpus{instance="ill",partition="gpu"}', values: 4x180}
      - {series: 'skerry_partition_gpus{instance="well",partition="gpu",state="idle"}', values: 16x180}
      - {series: 'skerry_pending_gpus{instance="well",partition="gpu"}', values: 0x180}
      - {series: 'skerry_gpu_sets_placed_total{instance="ill",link="SYS",fit="worse"}', values: 0+1x180}
      - {series: 'skerry_gpu_sets_placed_total{instance="ill",link="NVLink",fit="best"}', values: 0+1x180}
      # Too few to judge by.
      - {series: 'skerry_gpu_sets_placed_total{instance="well",link="SYS",fit="worse"}', values: 0x60 3x119}
    alert_rule_test:
      - eval_time: 3h
        alertname: SkerryJobsWaitLong
        exp_alerts:
          - exp_labels: {instance: ill, partition: gpu, severity: info}
            exp_annotations:
              summary: A job in gpu has waited 4d 0h 0m 0s
              description: "`skerry why JOB` tells what keeps it."
      - eval_time: 3h
        alertname: SkerryGpusIdleWhileJobsWait
        exp_alerts:
          - exp_labels: {instance: ill, partition: gpu, severity: info}
            exp_annotations:
              summary: 50% of the GPUs in gpu are idle while jobs wait for GPUs
              description: Limits, or a shortage of CPUs or memory, may keep them. Look at the reasons in `squeue`.
      - eval_time: 3h
        alertname: SkerryPlacementsPoor
        exp_alerts:
          - exp_labels: {instance: ill, severity: info}
            exp_annotations:
              summary: 50% of new GPU sets have slower links than their node could give
              description: Small jobs may be breaking up the nodes. `--gpu-topology=require` makes a job wait for the best.
