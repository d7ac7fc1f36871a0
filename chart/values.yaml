# README.md explains each value.

image:
  repository: raydrift  # none is published: build it, and name your copy here
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

scope:
  namespaces: []
  clusterWide: false

services: {}
#  llm:
#    groups:
#      gpu: {replicas: 2, minReplicas: 2, maxReplicas: 4}

cronJob:
  enabled: true

hook:
  enabled: false
  services: []
  wait: 0
  script:
    enabled: false
    image: ""

# null: on wherever the cluster serves its API, except in a subchart that keeps to its namespace.
guardrails:
  countsOnly: null
  keepCounts: null

networkPolicy:
  enabled: false
  apiServer: []
  pushgateway: []
  extraEgress: []

# The policy, which commands and hooks obey too. A hook with no CronJob of its own takes what is
# left null from the installation that manages the service.
selector: raydrift.io/enabled=true
observe: null  # false
scaleDown: null  # graceful
maxScaleDown: null  # no limit
maxShrinks: null  # 10
maxWorkers: null  # no limit

# The other options of `raydrift run`.
dryRun: false
allowInvalid: true
timeout: 50
installation: ""
logLevel: info
logFormat: json
kubeconfig: null
context: null

pushgateway:
  url: ""
  allowFailure: null  # true as a subchart, and otherwise false
  basicAuth:
    existingSecret: ""
    usernameKey: username
    passwordKey: password
  bearerToken:
    existingSecret: ""
    key: token
  ca:
    existingSecret: ""
    key: ca.crt

schedule: "* * * * *"
timeZone: null
suspend: false
startingDeadlineSeconds: 60
activeDeadlineSeconds: null
ttlSecondsAfterFinished: 600  # a failed Job keeps KubeJobFailed firing until it is gone
successfulJobsHistoryLimit: 1
failedJobsHistoryLimit: 3

prometheusRule:
  enabled: false
  namespace: ""
  labels: {}
  alertLabels: {}
  runbookUrl: ""
  disabled: []
  severities: {}
  delays: {}

dashboard:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
commonAnnotations: {}
# A mesh sidecar would keep each Job alive after its run.
podLabels:
  sidecar.istio.io/inject: "false"
  kuma.io/sidecar-injection: disabled
podAnnotations:
  linkerd.io/inject: disabled
  consul.hashicorp.com/connect-inject: "false"

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# From the figures in docs/contributing.md. A CPU limit would only stretch a short run.
resources:
  requests:
    cpu: 100m
    memory: 96Mi
  limits:
    memory: 256Mi

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
