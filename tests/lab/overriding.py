"""A service on which tests scale, run and edit. Its annotations go through their stored form."""

from dataclasses import replace
from datetime import timedelta

from reconciler.model.snapshot import Writer
from reconciler.model.temporary import Term
from reconciler.plan.overrides.counts import with_overrides
from reconciler.spec.owed import read_owed, write_owed
from reconciler.spec.temporary import read_overrides, write_overrides
from tests.lab.snapshots import NOW, cluster, layout, plan, spec, targets

HOUR = timedelta(hours=1)


def with_settings(view, **settings):
    service = view.service
    return replace(view, service=replace(service, settings=replace(service.settings, **settings)))


def with_spec(view, groups):
    return replace(view, desired=spec(groups))


def with_cluster(view, **changes):
    return replace(view, clusters=(replace(view.clusters[0], **changes),))


def scaled(view, until=NOW + HOUR, **sizes):
    stored = write_overrides(with_overrides(view, sizes, Term(until), NOW))
    return with_settings(view, overrides=read_overrides(stored))


def ended(view, ago=HOUR):
    overrides = view.service.settings.overrides
    return with_settings(view, overrides=[replace(o, term=Term(NOW - ago)) for o in overrides])


def written(view, counts, manager="kubectl-edit", time=NOW):
    new = layout(live(view) | counts, view.clusters[0].layout.autoscaling)
    return with_cluster(view, layout=new, last_writer=Writer(manager, time))


def after_run(view, **policy):
    planned = plan(view, **policy)
    assert planned.errors == ()
    (patch,) = planned.clusters
    view = with_cluster(view, owed=read_owed(write_owed(patch.owed, {})))
    return written(view, targets(patch), "raydrift") if patch.moves else view


def rolled(view, counts, own, **more):
    """Its only cluster is now one that KubeRay has just made."""
    autoscaling = view.clusters[0].layout.autoscaling
    made = {"created": NOW, "last_writer": Writer("kuberay", NOW)} | more
    service = replace(view.service, layout=layout(own, autoscaling), named=(("active", "new"),))
    return replace(view, service=service, clusters=(cluster(counts, "new", autoscaling, **made),))


def live(view):
    groups = view.clusters[0].layout.groups
    return {g.name: (g.counts.replicas, g.counts.minimum, g.counts.maximum) for g in groups}
