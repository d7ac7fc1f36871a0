"""Whether `adopt` may print a ConfigMap under a name that is taken."""

from collections.abc import Iterator

from reconciler.base.text import quote, some_of
from reconciler.model.configmap import Contents
from reconciler.rules.annotations import ENABLED
from reconciler.spec.configmap import SPEC_KEY

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # an apply renews it


def reasons_to_keep(contents: Contents, *, in_use: bool) -> Iterator[str]:
    """Says, in clauses, why applying ours over this ConfigMap could lose more than an old spec.

    What an apply drops depends on how each field was written, so anything else counts as lost.
    `in_use` is whether a managed service takes its counts from it.
    """
    foreign = {
        "the key": [*(key for key in contents.keys if key != SPEC_KEY), *contents.binary_keys],
        "the label": [label for label in contents.labels if label != ENABLED],
        "the annotation": [each for each in contents.annotations if each != _LAST_APPLIED],
        "the finalizer": list(contents.finalizers),
        "the owner": list(contents.owners),
    }
    for what, names in foreign.items():
        if names:
            plural = "s" if len(names) > 1 else ""
            yield f"it has {what}{plural} {some_of([quote(name) for name in names], ', ')}"
    if contents.immutable:
        yield "it is immutable"
    is_ours = ENABLED in contents.labels or (in_use and contents.has_valid_spec)
    if SPEC_KEY in contents.keys and not is_ours:
        yield f"it lacks the label {ENABLED}, so its {SPEC_KEY} may be another program's"
