"""Options that several commands share. Each can also be set as RAYDRIFT_<OPTION>."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import fields
from datetime import timedelta
from typing import Any

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

from reconciler.base.text import quote
from reconciler.cli.access import Access
from reconciler.model.desired import ScaleDown
from reconciler.model.policy import DEFAULT_MAX_SHRINKS, SETTINGS, Policy
from reconciler.model.strictness import CONDITIONS, ROLL, Strictness
from reconciler.report.publish.logs import FORMATS, LEVELS, configure_logging
from reconciler.rules.annotations import DEFAULT_SELECTOR
from reconciler.spec.annotations import is_object_name
from reconciler.spec.duration import read_duration

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

DEFAULT_TIMEOUT = 50


def option(name: str, *more: str, **settings: Any) -> Decorator:  # noqa: ANN401 - click's
    variable = "RAYDRIFT_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *more, envvar=variable, **settings)


class ObjectName(click.types.StringParamType):
    name = "name"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not is_object_name(value):
            self.fail(f"{quote(value)} is not a Kubernetes name.", param, ctx)
        return value

    def split_envvar_value(self, rv: str) -> list[str]:
        return re.findall(r"[^\s,]+", rv)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from reconciler.cli.completion import live_names

        names = live_names(ctx.params, namespaces=param.name == "namespace")
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]


class ServiceName(ObjectName):
    """NAME, or NAMESPACE/NAME as the output prints it."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not all(map(is_object_name, value.split("/", 1))):
            self.fail(f"{quote(value)} is not a Kubernetes name, nor NAMESPACE/NAME.", param, ctx)
        return value


def _check_namespaces_agree(arguments: dict[str, Any]) -> None:
    """Refuses a NAMESPACE/NAME that contradicts -n, as in `pause prod/llm -n staging`."""
    for name in () if arguments.get("paths") else arguments.get("names") or [arguments.get("name")]:
        if name and "/" in name and name.partition("/")[0] not in arguments["namespace"]:
            raise click.UsageError(f"{name} is not in the namespace that -n gives; leave -n out.")


def check_names_or_all(names: tuple[str, ...], *, everything: bool) -> None:
    if bool(names) == everything:
        raise click.UsageError("Give either the names of services, or --all.")


def not_blank(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    """Refuses an empty value, so that an unset shell variable cannot change what is selected."""
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty.")
    return value


def seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        number = float(text.removesuffix("s"))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise click.BadParameter(f"{quote(text)} is not a number of seconds above 0.")
    return number


def duration(_context: click.Context, _option: click.Parameter, text: str) -> timedelta:
    try:
        return read_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _options(command: Command, *decorators: Decorator) -> Command:
    return functools.reduce(lambda result, add: add(result), reversed(decorators), command)


def _take(kind: type[Any], given: dict[str, Any]) -> dict[str, Any]:
    return {field.name: given.pop(field.name) for field in fields(kind) if field.name in given}


def _is_given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source in {ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT}


def access_options(
    *, fleet: bool, selector: bool = True, timeout: int = DEFAULT_TIMEOUT, logs: str = "info"
) -> Decorator:
    """Adds the options for connecting, and passes them to the command as `access`.

    With `fleet`, the command can span namespaces. `logs` is its default log level.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_access(log_level: str, log_format: str | None, **given: object) -> object:
            configure_logging(log_level, log_format)
            source = click.get_current_context().get_parameter_source
            typed = {name for name in given if source(name) is ParameterSource.COMMANDLINE}
            if fleet and "namespace" in typed and "all_namespaces" not in typed:
                given["all_namespaces"] = False  # a flag beats the environment
            if "namespace" in typed and not given.get("all_namespaces"):
                _check_namespaces_agree(given)
            access = Access(**_take(Access, given), selector_given=_is_given("selector"))
            if not fleet and len(access.namespace) > 1:
                raise click.UsageError("This command works in one namespace; give -n once.")
            return command(access=access, **given)

        everywhere = option("--all-namespaces", "-A", is_flag=True, help="Look in every namespace.")
        labels = option(
            "--selector",
            "-l",
            default=DEFAULT_SELECTOR,
            callback=not_blank,
            help=f"Labels of the services. By default, those with {DEFAULT_SELECTOR}, and those "
            "that any installation's selector matches.",
        )
        return _options(
            with_access,
            option(
                "--namespace",
                "-n",
                type=ObjectName(),
                multiple=True,
                help="Default: the context's or the pod's. Repeatable wherever -A works.",
            ),
            *([everywhere] if fleet else []),
            *([labels] if selector else []),
            option(
                "--kubeconfig",
                type=click.Path(readable=False),
                metavar="FILE",
                callback=not_blank,
                help="Default: KUBECONFIG, ~/.kube/config, then the pod's credentials.",
            ),
            option("--context", callback=not_blank, help="The kubeconfig context to use."),
            option(
                "--timeout",
                metavar="SECONDS",
                default=str(timeout),
                callback=seconds,
                show_default=True,
                help="Time for the whole command.",
            ),
            option(
                "--log-level",
                type=click.Choice(LEVELS, case_sensitive=False),
                default=logs,
                show_default=True,
                help="The least severe lines to log.",
            ),
            option(
                "--log-format",
                type=click.Choice(FORMATS),
                help="Default: console on a terminal, otherwise json.",
            ),
        )

    return decorate


def _limit(context: click.Context, option: click.Parameter, text: Any) -> int | None:  # noqa: ANN401
    return None if text in {None, "none"} else click.IntRange(min=0).convert(text, option, context)


def limit_options(command: Command) -> Command:
    """Adds the options for limits, passed as `policy`. Installations set those not given."""

    @functools.wraps(command)
    def with_policy(**given: object) -> object:
        policy = Policy(**_take(Policy, given), given=frozenset(filter(_is_given, SETTINGS)))
        return command(policy=policy, **given)

    count = {"callback": _limit, "metavar": "N|none"}
    return _options(
        with_policy,
        option(
            "--scale-down",
            type=click.Choice([mode.value for mode in ScaleDown]),
            default=ScaleDown.GRACEFUL.value,
            callback=lambda _context, _option, mode: ScaleDown(mode),
            help="Which workers a shrinking group loses. Default: the installation's, or graceful.",
        ),
        option("--max-scale-down", **count, help="A group loses at most N replicas a run."),
        option(
            "--max-shrinks",
            type=click.IntRange(min=0),
            metavar="N",
            default=DEFAULT_MAX_SHRINKS,
            help="At most N clusters lose workers in a run. "
            f"Default: the installation's, or {DEFAULT_MAX_SHRINKS}.",
        ),
        option("--max-workers", **count, help="Never raise a cluster above N worker pods."),
    )


class _Condition(click.Choice[str]):
    def split_envvar_value(self, rv: str) -> list[str]:
        return re.findall(r"[^\s,]+", rv)


def policy_options(command: Command) -> Command:
    """Adds the options for mode, limits and exit status, passed as `policy` and `strictness`."""

    @functools.wraps(command)
    def with_strictness(**given: object) -> object:
        strictness = Strictness(**_take(Strictness, given))
        # The variable may be meant for another command of the same job.
        source = click.get_current_context().get_parameter_source("fail_on")
        typed = strictness.fail_on if source is ParameterSource.COMMANDLINE else ()
        if ROLL in typed and not given.get("paths"):
            raise click.UsageError("Only `diff -f` foresees a roll, so --fail-on roll needs that.")
        return command(strictness=strictness, **given)

    return _options(
        with_strictness,
        limit_options,
        click.option(
            "--observe/--no-observe",
            envvar="RAYDRIFT_OBSERVE",
            help="Report drift, and patch nothing. Default: as the installation does.",
        ),
        option("--allow-invalid", is_flag=True, help="Turn exit status 3 into 0."),
        option(
            "--fail-on",
            type=_Condition(CONDITIONS),
            metavar="WHAT",
            multiple=True,
            help="Exit with 5 if a service has this hold or finding, any hold (`held`) or any "
            "`warning`, is `unprotected`, or under `diff -f` would `roll`. Repeatable.",
        ),
    )
