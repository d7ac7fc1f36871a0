"""`raydrift adopt`."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from reconciler.base.deadline import Deadline
from reconciler.base.errors import InvalidError, OutOfTimeError, RaydriftError, UsageError
from reconciler.base.text import plural, printable, some_of
from reconciler.cli.access import Access
from reconciler.cli.connection import RUN_AGAIN, connect, deadline_for, on_stop_signal
from reconciler.cli.options import ServiceName, access_options, check_names_or_all
from reconciler.cli.output import say
from reconciler.model.desired import Source
from reconciler.model.snapshot import Key, Service, Snapshot
from reconciler.rules.annotations import DEFAULT_SELECTOR, SOURCE
from reconciler.spec.writer import configmap_manifest

if TYPE_CHECKING:
    from reconciler.plan.adopt.fleet import Onboarding


def _folder(_context: click.Context, _option: click.Parameter, path: str | None) -> Path | None:
    if path in {"", "-"}:
        raise click.BadParameter("name a folder, or leave the option out to get one stream.")
    return None if path is None else Path(path)


@click.command(short_help="Print ConfigMaps with services' live counts.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
@click.option("--all", "everything", is_flag=True, help="Every service with no desired counts yet.")
@click.option(
    "--output-dir",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False),
    callback=_folder,
    help="Write a file for each ConfigMap, and print the commands that put them to use.",
)
@click.option(
    "--source",
    type=click.Choice([each.value for each in Source]),
    default=Source.CONFIGMAP.value,
    callback=lambda _context, _option, text: Source(text),
    show_default=True,
    help="Where to keep the desired counts.",
)
@click.option(
    "--allow-drift",
    is_flag=True,
    help="With --source rayservice: adopt a service even if its live counts differ from its own.",
)
@access_options(fleet=True, selector=False)
def adopt(  # noqa: PLR0913 - one argument for each option
    *,
    names: tuple[str, ...],
    everything: bool,
    folder: Path | None,
    source: Source,
    allow_drift: bool,
    access: Access,
) -> None:
    """Print ConfigMaps with the live counts of RayServices, so that managing them changes nothing.

    With --source rayservice, it prints commands that make a service's own counts the desired ones.

    It writes nothing to the cluster, and overwrites no file. It refuses a service whose ConfigMap
    exists and holds anything but a spec.

    \b
    Example:
      raydrift adopt llm -n serving | kubectl apply -f -
      raydrift adopt llm -n serving --source rayservice | sh
      raydrift adopt --all -A --output-dir fleet
    """
    check_names_or_all(names, everything=everything)
    _check_source(source, folder, allow_drift=allow_drift)
    origin = click.get_current_context().get_parameter_source("all_namespaces")
    if names and origin is ParameterSource.ENVIRONMENT:
        access = replace(access, all_namespaces=False)  # a variable must not bring in namesakes
    deadline = deadline_for(access)
    on_stop_signal(lambda reason: deadline.cut(0, reason), RUN_AGAIN)
    result = _plan_adoption(access, names, source, deadline, allow_drift=allow_drift)
    manifests = {key: configmap_manifest(key, groups) for key, groups in result.configmaps.items()}
    for key, note in result.notes:
        say(f"{key}: {note}", err=True)
    if everything:
        adopted = plural(len(result.adopted), "service")
        say(f"{adopted} to adopt, {result.managed} managed already.", err=True)
    labelling = [_kubectl(access, *words) for words in _opt_in_commands(result.adopted, source)]
    if manifests and folder:
        applying = _kubectl(access, "apply", *_write(folder, manifests, deadline))
        say(f"Wrote {plural(len(manifests), 'file')}. To put them to use, run:", err=True)
        click.echo(_script([applying, *labelling]))
    elif manifests:
        click.echo("---\n".join(manifests.values()), nl=False)
        say("Apply the output, then start the management with:", err=True)
        for command in labelling:  # not wrapped, so that it can be copied
            click.echo(f"  {command}", err=True)
    elif labelling:
        say("Run these commands, or put the annotation and the label in your manifests:", err=True)
        click.echo(_script(labelling))
    if result.problems:
        raise InvalidError(" ".join(result.problems))


def _check_source(source: Source, folder: Path | None, *, allow_drift: bool) -> None:
    if folder and source is Source.RAYSERVICE:
        raise click.UsageError("--source rayservice makes no file; leave --output-dir out.")
    if allow_drift and source is not Source.RAYSERVICE:
        raise click.UsageError(
            "--allow-drift needs --source rayservice; a ConfigMap gets the live counts."
        )


def _plan_adoption(
    access: Access, names: tuple[str, ...], source: Source, deadline: Deadline, *, allow_drift: bool
) -> "Onboarding":
    """Reads the services and ConfigMaps in scope, and plans which services to adopt.

    Any read that fails ends the command, since a ConfigMap that was missed could be overwritten.
    """
    from reconciler.observe.configmaps import read_contents
    from reconciler.plan.adopt.fleet import plan_onboarding

    reader, scope = connect(access, deadline, names)
    reader = replace(reader, pods=False)
    snapshots: dict[Key, Snapshot] = {}
    configmaps: list[Key] = []
    for namespace in scope.places:  # every service, since another may share a ConfigMap
        listing = deadline.call(partial(reader.list_namespace, namespace, frozenset()))
        snapshots |= {each.service.key: each for each in (*listing.complete, *listing.lacking_spec)}
        configmaps += deadline.call(partial(reader.configmap_keys, namespace))
    named = set(filter(scope.names_key, snapshots)) if names else None
    wanted = {Key(key.namespace, snapshots[key].service.settings.configmap) for key in named or ()}
    contents = {
        key: found
        for key in wanted.intersection(configmaps)
        if (found := deadline.call(partial(read_contents, reader.api, key)))
    }
    result = plan_onboarding(
        snapshots.values(), configmaps, contents, named, source, allow_drift=allow_drift
    )
    result.problems += scope.not_found(snapshots, None)
    return result


def _opt_in_commands(services: list[Service], source: Source) -> Iterator[list[str]]:
    for namespace, group in groupby(services, lambda service: service.key.namespace):
        inside = list(group)
        if others := [each.key.name for each in inside if each.settings.source is not source]:
            change = (
                [f"{SOURCE}-"]
                if source is Source.CONFIGMAP
                else ["--overwrite", f"{SOURCE}={source}"]
            )
            yield ["annotate", "rayservice", *others, "-n", namespace, *change]
        names = [each.key.name for each in inside]
        yield ["label", "rayservice", *names, "-n", namespace, "--overwrite", DEFAULT_SELECTOR]


def _kubectl(access: Access, *words: str) -> str:
    """Returns a kubectl command line that uses the same kubeconfig and context as this command."""
    where = {"kubeconfig": access.kubeconfig, "context": access.context}
    return shlex.join(["kubectl", *words, *(f"--{k}={v}" for k, v in where.items() if v)])


def _script(commands: list[str]) -> str:
    """Joins the commands in braces, so that a shell runs none of them if the text is cut off."""
    return "{\n" + " &&\n".join(commands) + "\n}"


def _write(folder: Path, manifests: Mapping[Key, str], deadline: Deadline) -> list[str]:
    """Writes a file for each manifest. Returns kubectl's `-f` options for exactly those files."""
    files = {
        folder / f"{key.namespace}.{key.name}.yaml": text.encode()
        for key, text in manifests.items()
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = set(folder.iterdir())
        if changed := [
            f for f in sorted(present.intersection(files)) if f.read_bytes() != files[f]
        ]:
            raise UsageError(
                f"Nothing was written, because {printable(', '.join(map(str, changed)))} would be "
                "overwritten. Remove what you do not need, or give another --output-dir."
            )
    except OSError as error:
        raise RaydriftError(_cannot_write(error.filename or folder, error)) from None
    missing = sorted(files.keys() - present)
    for position, file in enumerate(missing):
        try:
            deadline.check()
            _create(file, files[file])
        except (OSError, OutOfTimeError) as error:
            cause = _cannot_write(file, error) if isinstance(error, OSError) else error
            left = [printable(each.name) for each in missing[position:]]
            raise RaydriftError(
                f"{cause} Wrote {plural(position, 'file')}, but not {some_of(left, ', ')}."
            ) from None
    paths = files if present.difference(files) else [folder]
    return [word for path in paths for word in ("-f", str(path))]


def _create(file: Path, content: bytes) -> None:
    """Writes a new file whole, or leaves none."""
    file.touch(exist_ok=False)
    try:
        file.write_bytes(content)
    except OSError:
        file.unlink()
        raise


def _cannot_write(path: object, error: OSError) -> str:
    return f"Cannot write {printable(str(path))} ({error.strerror}); check --output-dir."
