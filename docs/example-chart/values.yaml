global:
  rayImage: rayproject/ray:2.46.0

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
  # No raydrift image is needed. To mend drift between releases too, turn the CronJob on and set
  # image.repository.
  cronJob:
    enabled: false
  hook:
    script:
      enabled: true
      image: "{{ .Values.global.rayImage }}"
