"""Sends one patch, once, and says what became of it."""

import time
from dataclasses import replace

from reconciler.act.json_patch import build_patch, missed_counts
from reconciler.base.errors import OutOfTimeError, RaydriftError, TransientError
from reconciler.kube.api import Api
from reconciler.kube.rejections import PostponedError, RefusedError
from reconciler.kube.resources import CLUSTERS
from reconciler.model.outcome import Patch, Result
from reconciler.model.plan import ClusterPlan
from reconciler.model.policy import Policy
from reconciler.observe.decode import decode_cluster

# All that the API server says of a failed `test`. Validation and admission give 422 too.
_FAILED_TEST = "the server rejected our request due to an error in our request"


def send_patch(
    api: Api, plan: ClusterPlan, owner_uid: str, policy: Policy, *, dry_run: bool
) -> Patch:
    body = build_patch(plan, owner_uid, policy, api.now())
    try:
        after = decode_cluster(api.patch_once(CLUSTERS, plan.cluster.key, body, dry_run=dry_run))
    except RaydriftError as error:
        result = _result_of(error)
        if dry_run and result is Result.UNKNOWN:
            result = Result.REFUSED  # whatever happened, nothing was written
        patch = Patch(plan, result, time.time(), cause=str(error))
        if isinstance(error, TransientError):
            return replace(patch, retry_after=error.retry_after)
        return replace(patch, final=result is not Result.CONFLICT)
    if missed := missed_counts(plan, after):
        cause = (
            f"The patch was changed on its way in ({'; '.join(missed[:6])}); look for a "
            "mutating webhook or admission policy on RayClusters."
        )
        return Patch(plan, Result.ALTERED, time.time(), after, cause, final=True)
    return Patch(plan, Result.APPLIED, time.time(), after, final=dry_run)


def _result_of(error: RaydriftError) -> Result:
    if isinstance(error, RefusedError):
        failed_test = error.status == 422 and error.detail == _FAILED_TEST
        raced = failed_test or error.reason in {"Conflict", "NotFound"}
        return Result.CONFLICT if raced else Result.REFUSED
    if isinstance(error, PostponedError):
        return Result.REFUSED
    return Result.UNKNOWN if isinstance(error, TransientError | OutOfTimeError) else Result.REFUSED
