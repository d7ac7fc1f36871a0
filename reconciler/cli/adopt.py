"""`raydrift adopt`."""

import click

from reconciler.cli.connection import connect, deadline_for
from reconciler.cli.options import Access, ObjectName, access_options
from reconciler.errors import InvalidError
from reconciler.model.desired import Source
from reconciler.model.snapshot import Key
from reconciler.plan.adoption import plan_adoption
from reconciler.spec.annotations import DEFAULT_SELECTOR, SOURCE
from reconciler.spec.writer import configmap_manifest


@click.command(short_help="Print a ConfigMap with a service's live counts.")
@click.argument("name", type=ObjectName())
@access_options(fleet=False, selector=False)
def adopt(name: str, access: Access) -> None:
    """Print a ConfigMap with the live counts of a RayService, so that managing it changes nothing.

    \b
    Example:
      raydrift adopt llm -n serving | kubectl apply -f -
    """
    from reconciler.read.survey import not_managed

    deadline = deadline_for(access)
    reader, scope = connect(access, deadline, [name])
    listing = deadline.call(lambda: reader.list_namespace(scope.namespaces[0], scope.names))
    snapshots = [*listing.complete, *listing.lacking_spec]
    if not snapshots:
        raise InvalidError(not_managed(name, scope.namespaces, None))
    service = snapshots[0].service
    namespace, settings = service.key.namespace, service.settings
    if settings.errors:
        raise InvalidError(f"Correct RayService {service.key} first: {'; '.join(settings.errors)}.")
    adoption = plan_adoption(snapshots[0])
    if not adoption.groups:
        raise InvalidError(" ".join([f"{service.key} has no group to manage.", *adoption.notes]))
    notes = list(adoption.notes)
    if deadline.call(lambda: reader.configmap(Key(namespace, settings.configmap))):
        notes.append(f"ConfigMap {settings.configmap} exists; applying this replaces its spec.")
    notes.append("Apply the ConfigMap, then put the service under management:")
    if settings.source is Source.RAYSERVICE:
        notes.append(f"  kubectl annotate rayservice {name} -n {namespace} {SOURCE}-")
    notes.append(f"  kubectl label rayservice {name} -n {namespace} --overwrite {DEFAULT_SELECTOR}")
    click.echo(configmap_manifest(Key(namespace, settings.configmap), adoption.groups), nl=False)
    click.echo("\n".join(notes), err=True)
