# Prometheus alerting rules for raydrift. docs/runbooks.md has a section for each.
#
# No rule uses `job`, `instance` or a scraped `namespace`, so honor_labels makes no difference.
# Every selector names all installations in the same words, which the chart narrows to its own.
# None has the severity `info`, which kube-prometheus-stack mutes.
groups:
  - name: raydrift
    rules:
      - alert: RayDriftPersistent
        # By service, so that a new cluster name does not restart the clock.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_drift_remaining{installation=~".+"} > 0
            unless on (installation, rayservice_namespace, rayservice, raycluster) (
              raydrift_hold{installation=~".+"}
              unless on (installation, rayservice_namespace, rayservice, raycluster)
              raydrift_patch_failed{installation=~".+"}
            )
          )
        for: 15m
        labels:
          severity: critical
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: Worker counts differ from the desired ones, and raydrift cannot mend them.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} does not have
            its desired worker counts, and no hold explains it.

      - alert: RayDriftFlapping
        # Three patches in 30 minutes, and the last in the past 15. A scale-down in steps is also
        # patched that often, so one of three signs must show that the patches were undone:
        # 1. Two of them left no new live counts.
        # 2. A count rose twice. That is how a revert looks when a limit or a drain delays its
        #    mending. Edits made while the whole cluster was held are no reverts.
        # 3. They went to three clusters.
        # A desired count that changed, or that joined the spec, explains them.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            max by (installation, rayservice_namespace, rayservice, raycluster) (
              changes(raydrift_patch_timestamp_seconds{installation=~".+"}[30m])
            )
            -
            sum by (installation, rayservice_namespace, rayservice, raycluster) (
              max by (installation, rayservice_namespace, rayservice, raycluster, group) (
                sum without (role) (changes(raydrift_live_replicas{installation=~".+"}[30m]))
              )
            ) >= 2
            or
            changes(raydrift_patch_timestamp_seconds{installation=~".+"}[30m]) >= 2
            and on (installation, rayservice_namespace, rayservice, raycluster)
            sum without (role) (
              changes(raydrift_live_replicas{installation=~".+"}[30m])
              - resets(raydrift_live_replicas{installation=~".+"}[30m])
            ) >= 2
            unless on (installation, rayservice_namespace, rayservice, raycluster)
            last_over_time(
              raydrift_hold{installation=~".+", reason=~"paused|observe|kueue|managed-elsewhere"}[30m]
            )
            or
            count by (installation, rayservice_namespace, rayservice) (
              max by (installation, rayservice_namespace, rayservice, raycluster) (
                last_over_time(raydrift_patch_timestamp_seconds{installation=~".+"}[30m])
              )
            ) >= 3
          )
          and on (installation, rayservice_namespace, rayservice)
          last_over_time(raydrift_patch_timestamp_seconds{installation=~".+"}[15m])
          unless on (installation, rayservice_namespace, rayservice)
          changes(raydrift_desired_replicas{installation=~".+"}[30m]) > 0
          unless on (installation, rayservice_namespace, rayservice)
          changes(
            count by (installation, rayservice_namespace, rayservice) (
              max by (installation, rayservice_namespace, rayservice, group, field) (
                raydrift_desired_replicas{installation=~".+"}
              )
            )[30m:2m]
          ) > 0
        for: 5m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: Something keeps reverting raydrift's patches.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} is patched again
            and again, although its desired counts stand still.

      - alert: RayDriftHeldTooLong
        # A service that gets a permit now and then, and is reverted at once, is still held.
        # One replacement after another, as in a long upgrade of nodes, is not.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_hold{installation=~".+"}
            or last_over_time(raydrift_hold{installation=~".+", reason="scale-down-limit"}[3m])
          )
          unless on (installation, rayservice_namespace, rayservice)
          raydrift_hold{installation=~".+", reason="observe"}
          unless on (installation, rayservice_namespace, rayservice) (
            raydrift_workers{installation=~".+", status="ready"}
            > raydrift_workers{installation=~".+", status="ready"} offset 2m
            and on (installation, rayservice_namespace, rayservice, raycluster)
            raydrift_hold{installation=~".+", reason="replacing"}
          )
        for: 4h
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: Drift has been held for hours.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} has drift that
            raydrift is deliberately leaving.

      - alert: RayDriftInvalidSpec
        # raydrift_spec_invalid also lasts through runs that cannot fetch the ConfigMap.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_service_state{installation=~".+", state="invalid"}
            or raydrift_finding{installation=~".+", kind="unknown-group"}
            or raydrift_spec_invalid{installation=~".+"}
          )
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A desired spec is missing or invalid, or names an unknown group.
          description: >-
            The desired spec of RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}
            cannot be applied in full.

      - alert: RayDriftNotRunning
        # Every installation of the past day, since a restart empties the Pushgateway, but for
        # those with a new successful run, or a new one that failed only for tenants that it names.
        # "New" is another value than two minutes ago, so that no node's clock matters.
        expr: |
          group by (installation) (
            last_over_time(raydrift_last_run_timestamp_seconds{installation=~".+"}[1d])
          )
          unless on (installation) (
            raydrift_last_success_timestamp_seconds{installation=~".+"}
            unless raydrift_last_success_timestamp_seconds{installation=~".+"}
            == last_over_time(raydrift_last_success_timestamp_seconds{installation=~".+"}[1d] offset 2m)
          )
          unless on (installation) (
            (
              raydrift_last_run_timestamp_seconds{installation=~".+"}
              unless raydrift_last_run_timestamp_seconds{installation=~".+"}
              == last_over_time(raydrift_last_run_timestamp_seconds{installation=~".+"}[1d] offset 2m)
            )
            and on (installation) raydrift_read_failed{installation=~".+", rayservice_namespace=""} == 0
            and on (installation) (
              raydrift_service_state{installation=~".+", state="failed"}
              or raydrift_read_failed{installation=~".+", rayservice_namespace!=""}
            )
          )
          or on (installation) absent(raydrift_last_run_timestamp_seconds{installation=~".+"})
        for: 5m
        labels:
          severity: warning
          # The chart names an installation <namespace>.<release>.
          namespace: >-
            {{ if match "[.]" $labels.installation }}{{ reReplaceAll "[.].*" "" $labels.installation }}{{ else }}default{{ end }}
        annotations:
          summary: raydrift has had no working run for several periods.
          description: >-
            {{ with $labels.installation }}raydrift installation {{ . }} has stopped, cannot read
            the cluster or cannot report{{ else }}No raydrift installation has any series{{ end }},
            so drift may go unmended.

      - alert: RayDriftNamespaceUnreadable
        expr: |
          max by (installation, rayservice_namespace) (
            raydrift_read_failed{installation=~".+", rayservice_namespace!=""}
          )
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: raydrift cannot read one of its namespaces.
          description: >-
            Namespace {{ $labels.rayservice_namespace }} cannot be read, so drift of its RayServices
            is neither seen nor mended.

      - alert: RayDriftServiceFailing
        # A patch that keeps failing is RayDriftPersistent.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_service_state{installation=~".+", state="failed"}
          )
          unless on (installation, rayservice_namespace, rayservice)
          raydrift_patch_failed{installation=~".+"}
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: Every run fails for one service before it can patch.
          description: >-
            Runs keep failing for RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }},
            so its drift may go unseen and unmended.

      - alert: RayDriftDanglingCluster
        expr: |
          max by (installation, rayservice_namespace, rayservice, raycluster) (
            raydrift_finding{installation=~".+", kind="dangling-cluster"}
          )
        for: 30m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A RayCluster that serves nothing is still running.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} has left
            RayCluster {{ $labels.raycluster }} running, although it is neither active nor pending.

      - alert: RayDriftCRDOutdated
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="crd-outdated"}
          )
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: The Ray CRDs are older than 1.1, so a newer operator may delete every worker.
          description: >-
            The worker groups of RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}
            have no numOfHosts.

      - alert: RayDriftWorkersMissing
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="workers-missing"}
          )
        for: 30m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A cluster has fewer available worker pods than it wants.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} is short of
            worker pods.

      - alert: RayDriftWorkersSurplus
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="workers-surplus"}
          )
        for: 15m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A cluster runs more worker pods than its spec allows.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} still has
            worker pods that should have gone.

      - alert: RayDriftQuotaExceeded
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="quota-exceeded"}
          )
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A ResourceQuota stops KubeRay from creating pods.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} cannot get
            all of its pods within its namespace's quota.

      - alert: RayDriftServiceRefused
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="service-refused"}
          )
        for: 10m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: KubeRay has stopped reconciling a service.
          description: >-
            KubeRay refuses RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }},
            so changes to it have no effect.

      - alert: RayDriftServiceDisagrees
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            raydrift_finding{installation=~".+", kind="service-disagrees"}
          )
        for: 1h
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A service's own worker counts differ from its ConfigMap's.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} will fall back
            to its own counts at the next roll or operator upgrade, until a run mends them.

      - alert: RayDriftGangStale
        # The finding ends with the patch, while the PodGroup stays wrong. So it is kept for an hour.
        expr: |
          max by (installation, rayservice_namespace, rayservice, raycluster) (
            last_over_time(raydrift_finding{installation=~".+", kind="gang-stale"}[1h])
          )
          and on (installation, rayservice_namespace, rayservice, raycluster)
          last_over_time(raydrift_patch_timestamp_seconds{installation=~".+"}[1h])
        for: 5m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A gang-scheduled group was resized, and its PodGroup was not.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} was resized,
            but PodGroup {{ $labels.raycluster }} keeps its first minMember.

      - alert: RayDriftDrainStuck
        # A lower count restarts the clock: that drain ended, and the next began. A few runs with
        # another hold, as when Ray does not answer, do not. A replacement keeps its count from one
        # drain to the next, but each ends with another worker becoming ready.
        expr: |
          max by (installation, rayservice_namespace, rayservice, raycluster) (
            last_over_time(raydrift_hold{installation=~".+", reason="draining"}[5m])
          )
          and on (installation, rayservice_namespace, rayservice, raycluster)
          raydrift_hold{installation=~".+"}
          unless on (installation, rayservice_namespace, rayservice, raycluster)
          raydrift_live_replicas{installation=~".+"} < raydrift_live_replicas{installation=~".+"} offset 2m
          unless on (installation, rayservice_namespace, rayservice, raycluster) (
            raydrift_workers{installation=~".+", status="ready"}
            > raydrift_workers{installation=~".+", status="ready"} offset 2m
            and on (installation, rayservice_namespace, rayservice, raycluster)
            raydrift_hold{installation=~".+", reason="replacing"}
          )
        for: 30m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A drain of workers does not end.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} has workers in
            RayCluster {{ $labels.raycluster }} that take no new work, and whose old work stays.

      - alert: RayDriftEvacuationTimedOut
        # A drain that waits evicts the worker within seconds, so only one run may report it.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            last_over_time(raydrift_finding{installation=~".+", kind="evacuation-timed-out"}[30m])
          )
        for: 1m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: Workers on a leaving node were not replaced in time, and raydrift has let them go.
          description: >-
            RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }} had workers on a
            cordoned or tainted node when evacuation's timeout ended. Their eviction loses requests.

      - alert: RayDriftScaleDownAhead
        expr: |
          max by (installation, rayservice_namespace, rayservice, of) (
            raydrift_pods_lost_at_expiry{installation=~".+", of="pause"} > 0
            and on (installation, rayservice_namespace, rayservice)
            raydrift_paused_until_timestamp_seconds{installation=~".+"} - time() > 0 <= 30 * 60
            or
            raydrift_pods_lost_at_expiry{installation=~".+", of="override"} > 0
            and on (installation, rayservice_namespace, rayservice)
            raydrift_override_until_timestamp_seconds{installation=~".+"} - time() > 0 <= 30 * 60
          )
        for: 2m
        labels:
          severity: warning
          namespace: "{{ $labels.rayservice_namespace }}"
        annotations:
          summary: A pause or override ends within half an hour, and workers will then go.
          description: >-
            The {{ $labels.of }} of RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}
            ends soon. Worker pods that will then go: {{ $value }}.
