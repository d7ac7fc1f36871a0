# Prometheus alerting rules for raydrift. docs/runbooks.md has a section for each.
#
# No rule uses `job`, `instance` or a scraped `namespace`, so honor_labels makes no difference.
# Every selector names all installations in the same words, which the chart narrows to its own.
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
        # Three patches in 30 minutes, of one cluster or of three, and the last in the past 15.
        # Each step of a scale-down leaves new live counts, so patches that did are not counted.
        expr: |
          max by (installation, rayservice_namespace, rayservice) (
            max by (installation, rayservice_namespace, rayservice, raycluster) (
              changes(raydrift_patch_timestamp_seconds{installation=~".+"}[30m])
            )
            -
            max by (installation, rayservice_namespace, rayservice, raycluster) (
              sum without (role) (changes(raydrift_live_replicas{installation=~".+"}[30m]))
            ) >= 2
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
        expr: |
          max by (installation, rayservice_namespace, rayservice) (raydrift_hold{installation=~".+"})
          unless on (installation, rayservice_namespace, rayservice)
          raydrift_hold{installation=~".+", reason="observe"}
        for: 4h
        labels:
          severity: info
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
        # A restart empties the Pushgateway, so each installation is remembered for a day.
        expr: |
          time() - (
            max by (installation) (
              max_over_time(raydrift_last_success_timestamp_seconds{installation=~".+"}[1d])
            )
            or
            0 * max by (installation) (
              max_over_time(raydrift_last_run_timestamp_seconds{installation=~".+"}[1d])
            )
          ) > 120
          or absent(raydrift_last_run_timestamp_seconds{installation=~".+"})
        for: 5m
        labels:
          severity: warning
          # The chart names an installation <namespace>.<release>.
          namespace: >-
            {{ if match "[.]" $labels.installation }}{{ reReplaceAll "[.].*" "" $labels.installation }}{{ else }}default{{ end }}
        annotations:
          summary: raydrift has had no successful run for several periods.
          description: >-
            {{ with $labels.installation }}raydrift installation {{ . }} has no recent successful
            run{{ else }}No raydrift installation has any series{{ end }}, so drift may go unmended.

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
