# Prometheus alerting rules for raydrift. docs/runbooks.md has a section for each.
# `make generate` writes this file from dashboards/alerts.py.
#
# Each run pushes what it found wrong as raydrift_problem. In a rule, the first selector bridges a
# run that missed the problem. The second bridges a time when Prometheus has none of an
# installation's series, as after a failed scrape or a restart of the Pushgateway.
#
# No rule uses `job`, `instance` or a scraped `namespace`, so honor_labels makes no difference.
# Every selector names all installations in the same words, which the chart narrows to its own.
# None has the severity `info`, which kube-prometheus-stack mutes.
groups:
- name: raydrift
  rules:
  - alert: RayDriftPersistent
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftPersistent"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftPersistent"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 15m
    labels:
      severity: critical
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: Run after run finds worker counts that differ from the desired ones.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} does not keep its desired worker counts, and no hold explains it.{{
        with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftPersistent" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftFlapping
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftFlapping"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftFlapping"}[7m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 5m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: Something keeps reverting raydrift's patches.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is patched again and again.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftFlapping" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftServiceRefused
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftServiceRefused"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftServiceRefused"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: KubeRay has stopped reconciling a service.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is refused by KubeRay, so changes to it have no effect.{{ with
        printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftServiceRefused" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftCRDOutdated
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftCRDOutdated"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftCRDOutdated"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: The Ray CRDs are older than 1.1, so a newer operator may delete every worker.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is stored under outdated CRDs.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftCRDOutdated" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftServiceFailing
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftServiceFailing"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftServiceFailing"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: Runs cannot do their work for one service.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is out of raydrift's reach, so its drift may go unmended.{{ with
        printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftServiceFailing" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftInvalidSpec
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftInvalidSpec"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftInvalidSpec"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A desired spec is missing or invalid, manages nothing, or names an unknown group.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} has a desired spec that cannot be applied in full.{{ with printf
        "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftInvalidSpec" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftQuotaExceeded
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftQuotaExceeded"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftQuotaExceeded"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A ResourceQuota stops KubeRay from creating pods.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} cannot get all of its pods.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftQuotaExceeded" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftWorkersMissing
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftWorkersMissing"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftWorkersMissing"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 30m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A RayCluster has fewer available worker pods than it wants.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is short of worker pods.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftWorkersMissing" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftScaleDownAhead
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice, of) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftScaleDownAhead"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftScaleDownAhead"}[4m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 2m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A pause or override ends within half an hour, and workers will then go.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} will soon lose workers.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q,of=%q}"
        "RayDriftScaleDownAhead" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        $labels.of | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftWorkersSurplus
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftWorkersSurplus"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftWorkersSurplus"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 15m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A RayCluster runs more worker pods than its spec allows.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} still has worker pods that should have gone.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftWorkersSurplus" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftDanglingCluster
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice, raycluster) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftDanglingCluster"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftDanglingCluster"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 30m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A RayCluster that serves nothing is still running.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} has left a RayCluster behind.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q,raycluster=%q}"
        "RayDriftDanglingCluster" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        $labels.raycluster | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftGangStale
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice, raycluster) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftGangStale"}[1h])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftGangStale"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 5m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A gang-scheduled group was resized, and its PodGroup was not.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} was resized, but PodGroup {{ $labels.raycluster }} keeps its first
        minMember.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q,raycluster=%q}"
        "RayDriftGangStale" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        $labels.raycluster | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftDrainStuck
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice, raycluster, worker) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftDrainStuck"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftDrainStuck"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 30m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: A drain of workers does not end.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} has a worker, {{ $labels.worker }}, that takes no new work, and
        whose old work stays.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q,raycluster=%q,worker=%q}"
        "RayDriftDrainStuck" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        $labels.raycluster $labels.worker | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftHeldTooLong
    expr: |
      max by (cluster, installation, rayservice_namespace, rayservice) (
        last_over_time(raydrift_problem{installation=~".+", alert="RayDriftHeldTooLong"}[2m])
        or last_over_time(raydrift_problem{installation=~".+", alert="RayDriftHeldTooLong"}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 4h
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: Drift has been held for hours.
      description: >-
        RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} has drift that raydrift is leaving.{{ with printf "raydrift_problem{alert=%q,cluster=%q,installation=%q,rayservice_namespace=%q,rayservice=%q}"
        "RayDriftHeldTooLong" $labels.cluster $labels.installation $labels.rayservice_namespace $labels.rayservice
        | query }} {{ . | first | label "cause" }}{{ end }}
  - alert: RayDriftNotRunning
    expr: |
      # Every installation of the past day, since a restart empties the Pushgateway.
      group by (cluster, installation) (last_over_time(raydrift_last_run_timestamp_seconds{installation=~".+"}[1d]))
      unless on (cluster, installation)
      changes(raydrift_last_working_run_timestamp_seconds{installation=~".+"}[3m]) > 0
      or absent_over_time(raydrift_last_run_timestamp_seconds{installation=~".+"}[1d])
    for: 5m
    labels:
      severity: warning
      namespace: >-
        {{ if match "[.]" $labels.installation }}{{ reReplaceAll "[.].*" "" $labels.installation }}{{
        else }}default{{ end }}
    annotations:
      summary: raydrift has had no working run for several periods.
      description: >-
        {{ with $labels.installation }}raydrift installation {{ . }}{{ else }}raydrift{{ end }}{{ with
        $labels.cluster }} in cluster {{ . }}{{ end }} has stopped, cannot read its namespaces or cannot
        report, so drift may go unmended.
  - alert: RayDriftNamespaceUnreadable
    expr: |
      max by (cluster, installation, rayservice_namespace) (
        last_over_time(raydrift_read_failed{installation=~".+", rayservice_namespace!=""}[2m])
        or last_over_time(raydrift_read_failed{installation=~".+", rayservice_namespace!=""}[10m])
        unless on (cluster, installation) raydrift_last_run_timestamp_seconds{installation=~".+"}
      )
    for: 10m
    labels:
      severity: warning
      namespace: '{{ $labels.rayservice_namespace }}'
    annotations:
      summary: raydrift cannot read one of its namespaces.
      description: >-
        Namespace {{ $labels.rayservice_namespace }}{{ with $labels.cluster }} in cluster {{ . }}{{ end
        }} cannot be read, so drift of its RayServices is neither seen nor mended.
