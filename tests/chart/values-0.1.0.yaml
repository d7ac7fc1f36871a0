# The defaults of 0.1.0. `helm upgrade --reuse-values` gives a newer chart just these.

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
#    workerGroupSpecs:
#      - {groupName: gpu, replicas: 2, minReplicas: 2, maxReplicas: 4}

hook:
  enabled: false
  services: []

# The options of `raydrift run`.
selector: raydrift.io/enabled=true
observe: false
dryRun: false
allowInvalid: true
maxScaleDown: null
maxShrinks: 10
maxWorkers: null
timeout: 50
installation: ""
logLevel: info
logFormat: json
kubeconfig: ""
context: ""

pushgateway:
  url: ""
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
timeZone: ""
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

# From the figures in docs/performance.md. A CPU limit would only stretch a short run.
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
