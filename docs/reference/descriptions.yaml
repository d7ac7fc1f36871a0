# The words that docs/generate.py adds to what the code knows. Run `make generate` after an edit.
holds:  # when, and what to do
  unmanaged:
    - Only with `--all`. The service has not opted in.
    - "[Adopt it](../guides/onboard.md)."
  observe:
    - The installation has `observe`, or the service has that `raydrift.io/mode`.
    - Remove that when you are ready.
  paused:
    - The service is paused.
    - Wait, or run `raydrift resume`.
  suspended:
    - The service, the cluster or the group is suspended.
    - Resume it.
  kueue:
    - Kueue manages the cluster, and a patch would bypass its quota.
    - >-
      Change the counts through Kueue. Setting `raydrift.io/mode` to `enforce` lifts the hold, but before Kueue 0.17 a
      patch then deletes every pod.
  managed-elsewhere:
    - "`spec.managedBy` names another controller."
    - Change the counts there.
  incremental-upgrade:
    - An incremental upgrade is under way, so only a higher maximum is applied.
    - Wait.
  legacy-pending:
    - KubeRay before 1.2 would recreate the pending cluster if its bounds changed.
    - Wait, or upgrade KubeRay.
  reshaped:
    - The group would lose workers, but the counts are meant for another [shape](#the-shape-of-a-group).
    - Let the roll finish, or turn rolls on.
  scale-down-limit:
    - "`maxScaleDown` or `maxShrinks` is reached."
    - Wait, or raise the limit.
  worker-limit:
    - The patch would exceed `maxWorkers`.
    - Lower the counts, or raise the limit.
  waiting-for-workers:
    - A group would shrink while KubeRay is still creating its pods, or while another group lacks workers.
    - Wait, or find out why they do not come.
  draining:
    - Work is moving off the chosen workers.
    - Wait, unless the message says that the work does not move.
  workers-busy:
    - >-
      A worker's work has no room elsewhere or cannot move, or Serve might
      [cut its requests](../guides/scale-down.md#long-requests).
    - Lower Serve's replicas, add room, or add the line that the message gives.
  ray-unreachable:
    - Ray did not say what the workers hold.
    - Mend the cause, such as a missing permission.
  replacing:
    - Workers are being [replaced](../guides/replace.md), by `replace` or after an eviction.
    - Wait, or supply what the message asks for.

findings:
  unknown-group: A desired group is in neither the service nor its clusters. The other groups are still patched.
  dangling-cluster: A cluster is neither active nor pending, and KubeRay's deletion delay is over.
  foreign-cluster: The service's status names a cluster that the service does not own.
  crd-outdated: The live groups have no `numOfHosts`, so the operator may delete every worker.
  hosts-mismatch: The live `numOfHosts` is 0, or is not the desired one. Set it in the RayService.
  service-disagrees: The service's own counts differ from the ConfigMap's.
  unapplied-tolerations: The service has tolerations that its cluster lacks. Roll the cluster.
  workers-missing: Fewer worker pods run than the cluster asks for.
  workers-surplus: A group has too many pods, after their time to shut down.
  service-refused: KubeRay has stopped reconciling the service.
  quota-exceeded: A ResourceQuota stops KubeRay from creating pods.
  gang-stale: A group changes its size, but its scheduler-plugins PodGroup keeps the first one.
  reverted: Another writer undid two patches within half an hour.
  nothing-managed: The spec gives no count that applies.

metrics:  # its labels, and perhaps a note to follow its help text
  raydrift_patches: [result, "`result` is `applied` or `failed`."]
  raydrift_last_run_timestamp_seconds: [""]
  raydrift_last_run_success: [""]
  raydrift_run_duration_seconds: [""]
  raydrift_last_success_timestamp_seconds: [""]
  raydrift_last_working_run_timestamp_seconds: [""]
  raydrift_read_failed: [rayservice_namespace, The label is empty if no namespace could be read.]
  raydrift_desired_replicas: [G field, It includes no spare.]
  raydrift_live_replicas: [G field]
  raydrift_drift_detected: [G]
  raydrift_drift_remaining: [G]
  raydrift_workers: [G status, "`status` is `running`, `ready` or `pending`."]
  raydrift_gpus: [G]
  raydrift_paused_until_timestamp_seconds: [S set_by reason]
  raydrift_override_until_timestamp_seconds: [S set_by reason]
  raydrift_pods_lost_at_expiry: [S of]
  raydrift_service_state: [S state]
  raydrift_problem:
    - S alert reason cause runbook
    - A problem with the value 0 usually clears by itself. Some also have `raycluster`, `worker` or `of`, and a bad health has no `alert`.
  raydrift_spec_invalid: [S]
  raydrift_hold: [S raycluster reason]
  raydrift_finding: [S raycluster kind]
  raydrift_patch_timestamp_seconds: [S raycluster, "To count patches over time, count its new values."]
  raydrift_patch_failed: [S raycluster]
