# A patch for the ConfigMap argocd-cm. ../gitops.md says how to apply it.
data:
  resource.customizations.health.ray.io_RayService: |
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "WorkersInSync" then
        if condition.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "Waiting for raydrift's CronJob to judge this spec."}
        elseif condition.status == "True" then
          return {status = "Healthy", message = condition.message}
        elseif condition.reason == "Progressing" then
          return {status = "Progressing", message = condition.message}
        end
        return {status = "Degraded", message = condition.reason .. ": " .. condition.message}
      end
    end
    -- With any other answer, even nil, a sync that has hooks or waves would wait for ever.
    return {status = "Healthy", message = "raydrift does not report on this service."}
