# What the chart of 0.3.0 added for evacuation, as the release raydrift in the namespace serving.
# The watchdog's pod is cut down to what the API server needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raydrift:serving:raydrift:budgets-7a44f4:serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raydrift:serving:raydrift:evacuation
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["raydrift:serving:raydrift:budgets-7a44f4:serving"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: raydrift:serving:raydrift:evacuation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "raydrift:serving:raydrift:evacuation"}
subjects:
  - {kind: ServiceAccount, name: raydrift, namespace: serving}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: raydrift-watchdog
  namespace: serving
spec:
  schedule: "*/5 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: raydrift
          containers:
            - {name: raydrift, image: "raydrift:0.3.0", args: [watchdog, --namespace=serving]}
