# Part of a Flux Kustomization or HelmRelease. The first expression that is true wins.
spec:
  healthCheckExprs:
    - apiVersion: ray.io/v1
      kind: RayService
      inProgress: >-
        has(status.conditions) && status.conditions.exists(c, c.type == 'WorkersInSync' &&
        (c.observedGeneration != metadata.generation || c.reason == 'Progressing'))
      failed: >-
        has(status.conditions) &&
        status.conditions.exists(c, c.type == 'WorkersInSync' && c.status != 'True')
      # What Flux waits for without this check.
      current: >-
        !has(status.conditions) ||
        status.conditions.all(c, c.type != 'Ready' || c.status == 'True')
