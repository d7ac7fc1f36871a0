# A patch for the ConfigMap argocd-cm. ../gitops.md says how to apply it.
data:
  resource.customizations.health.ray.io_RayService: |
    local status, found = obj.status or {}, {}
    local active = status.activeServiceStatus or {}
    for _, condition in ipairs(status.conditions or {}) do
      found[condition.type] = condition
    end

    -- A service that has not served yet may be waiting for a hook to give it workers.
    local notDown = {Initializing = true, SuspendInProgress = true, SuspendComplete = true}
    local ready = found.Ready
    if ready and ready.status == "False" and not notDown[ready.reason] then
      -- KubeRay keeps this reason after the spec is corrected, until the service serves.
      local corrected = ready.reason == "ValidationFailed" and not active.rayClusterName
        and (ready.observedGeneration or 0) < (status.observedGeneration or 0)
      if not corrected then
        return {status = "Degraded", message = ready.reason .. ": " .. ready.message}
      end
    end

    local condition = found.WorkersInSync
    if not condition then
      -- With any other answer, even nil, a sync that has hooks or waves would wait for ever.
      return {status = "Healthy", message = "raydrift does not report on this service."}
    elseif condition.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for raydrift's CronJob to judge this spec."}
    elseif condition.reason == "Progressing" then
      return {status = "Progressing", message = condition.message}
    elseif condition.status ~= "True" then
      return {status = "Degraded", message = condition.reason .. ": " .. condition.message}
    end

    -- The head's proxy keeps a service Ready even with no worker left.
    for name, application in pairs(active.applicationStatuses or {}) do
      if application.status == "UNHEALTHY" or application.status == "DEPLOY_FAILED" then
        return {status = "Degraded", message = "Application " .. name .. " is " .. application.status .. "."}
      end
    end
    return {status = "Healthy", message = condition.message}
