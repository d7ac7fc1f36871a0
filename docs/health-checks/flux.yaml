# Part of a Flux Kustomization or HelmRelease. The first expression that is true wins.
spec:
  healthCheckExprs:
    - apiVersion: ray.io/v1
      kind: RayService
      inProgress: >-
        has(status.conditions) && status.conditions.exists(c, c.type == 'WorkersInSync' &&
        (c.observedGeneration != metadata.generation || c.reason == 'Progressing'))
      # The head's proxy keeps a service Ready even with no worker left, so applications count too.
      failed: >-
        has(status.conditions) && status.conditions.exists(c,
        c.type == 'Ready' && c.reason in ['ZeroServeEndpoints', 'InitializingTimeout'] ||
        c.type == 'WorkersInSync' && (c.status != 'True' ||
        has(status.activeServiceStatus) && has(status.activeServiceStatus.applicationStatuses) &&
        status.activeServiceStatus.applicationStatuses.exists(name,
        status.activeServiceStatus.applicationStatuses[name].status in ['UNHEALTHY', 'DEPLOY_FAILED'])))
      # What Flux waits for without this check.
      current: >-
        !has(status.conditions) ||
        status.conditions.all(c, c.type != 'Ready' || c.status == 'True')
