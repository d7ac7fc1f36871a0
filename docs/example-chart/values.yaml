global:
  rayImage: rayproject/ray:2.60.0
  rayVersion: 2.60.0  # of that image

serveConfig:
  applications: []

raydrift:
  # Only this release's service, so that two releases never manage each other's.
  selector: raydrift.io/enabled=true,release={{ .Release.Name }}
  services:
    model:
      name: "{{ .Release.Name }}"
      groups:
        gpu: {replicas: 1, minReplicas: 0, maxReplicas: 8}
  # No raydrift image is needed. To mend drift between releases too, and to give evicted workers
  # their successors, turn the CronJob on and set image.repository.
  cronJob:
    enabled: false
  hook:
    script:
      enabled: true
      image: "{{ .Values.global.rayImage }}"
