"""The alerting rules. A run says what is wrong, and a rule says for how long that may last."""

from typing import NamedTuple

import yaml

from reconciler.model.alerts import Alert

_HEADING = """\
# Prometheus alerting rules for raydrift. docs/runbooks.md has a section for each.
# `make generate` writes this file from dashboards/alerts.py.
#
# Each run pushes what it found wrong as raydrift_problem. In a rule, the first selector bridges a
# run that missed the problem. The second bridges a time when Prometheus has none of an
# installation's series, as after a failed scrape or a restart of the Pushgateway.
#
# No rule uses `job`, `instance` or a scraped `namespace`, so honor_labels makes no difference.
# Every selector names all installations in the same words, which the chart narrows to its own.
# None has the severity `info`, which kube-prometheus-stack mutes.
"""
_ALL = 'installation=~".+"'
_INSTALLATION = "cluster, installation"
_LAST_RUN = f"raydrift_last_run_timestamp_seconds{{{_ALL}}}"
_SERVICE_LABELS = ("cluster", "installation", "rayservice_namespace", "rayservice")
_IN_CLUSTER = "{{ with $labels.cluster }} in cluster {{ . }}{{ end }}"
_SERVICE = "RayService {{ $labels.rayservice_namespace }}/{{ $labels.rayservice }}" + _IN_CLUSTER


class _Rule(NamedTuple):
    delay: str
    summary: str
    what: str = ""  # follows the service's name
    severity: str = "warning"
    by: tuple[str, ...] = ()  # more labels that tell its alerts apart
    remembered: str = "2m"  # longer for what only one run can see
    # At most the delay plus `remembered`, or a gap could fire the alert again after its cure.
    longest_gap: str = "10m"


_RULES = {
    Alert.PERSISTENT: _Rule(
        "15m",
        "Run after run finds worker counts that differ from the desired ones.",
        "does not keep its desired worker counts, and no hold explains it.",
        severity="critical",
    ),
    Alert.FLAPPING: _Rule(
        "5m",
        "Something keeps reverting raydrift's patches.",
        "is patched again and again.",
        longest_gap="7m",
    ),
    Alert.SERVICE_REFUSED: _Rule(
        "10m",
        "KubeRay has stopped reconciling a service.",
        "is refused by KubeRay, so changes to it have no effect.",
    ),
    Alert.CRD_OUTDATED: _Rule(
        "10m",
        "The Ray CRDs are older than 1.1, so a newer operator may delete every worker.",
        "is stored under outdated CRDs.",
    ),
    Alert.SERVICE_FAILING: _Rule(
        "10m",
        "Runs cannot do their work for one service.",
        "is out of raydrift's reach, so its drift may go unmended.",
    ),
    Alert.INVALID_SPEC: _Rule(
        "10m",
        "A desired spec is missing or invalid, manages nothing, or names an unknown group.",
        "has a desired spec that cannot be applied in full.",
    ),
    Alert.QUOTA_EXCEEDED: _Rule(
        "10m", "A ResourceQuota stops KubeRay from creating pods.", "cannot get all of its pods."
    ),
    Alert.WORKERS_MISSING: _Rule(
        "30m",
        "A RayCluster has fewer available worker pods than it wants.",
        "is short of worker pods.",
    ),
    Alert.SCALE_DOWN_AHEAD: _Rule(
        "2m",
        "A pause or override ends within half an hour, and workers will then go.",
        "will soon lose workers.",
        by=("of",),
        longest_gap="4m",
    ),
    Alert.WORKERS_SURPLUS: _Rule(
        "15m",
        "A RayCluster runs more worker pods than its spec allows.",
        "still has worker pods that should have gone.",
    ),
    Alert.DANGLING_CLUSTER: _Rule(
        "30m",
        "A RayCluster that serves nothing is still running.",
        "has left a RayCluster behind.",
        by=("raycluster",),
    ),
    Alert.GANG_STALE: _Rule(
        "5m",
        "A gang-scheduled group was resized, and its PodGroup was not.",
        "was resized, but PodGroup {{ $labels.raycluster }} keeps its first minMember.",
        by=("raycluster",),
        remembered="1h",
    ),
    Alert.DRAIN_STUCK: _Rule(
        "30m",
        "A drain of workers does not end.",
        "has a worker, {{ $labels.worker }}, that takes no new work, and whose old work stays.",
        by=("raycluster", "worker"),
    ),
    Alert.HELD_TOO_LONG: _Rule(
        "4h", "Drift has been held for hours.", "has drift that raydrift is leaving."
    ),
}


def rules_file(*, with_opt_in: bool) -> str:
    """Writes the rules as YAML. The chart has one more, which it turns on if a value names it."""
    rules = [_about_a_service(alert, _RULES[alert]) for alert in Alert]
    rules += [_not_running(), _namespace_unreadable(), *[_service_disagrees()] * with_opt_in]
    groups = {"groups": [{"name": "raydrift", "rules": rules}]}
    return _HEADING + yaml.dump(groups, Dumper=_Dumper, sort_keys=False, width=100)


def _lasting(selector: str, labels: tuple[str, ...], rule: _Rule) -> str:
    return f"""\
max by ({", ".join(labels)}) (
  last_over_time({selector}[{rule.remembered}])
  or last_over_time({selector}[{rule.longest_gap}])
  unless on ({_INSTALLATION}) {_LAST_RUN}
)
"""


def _about_a_service(alert: Alert, rule: _Rule) -> dict[str, object]:
    labels = (*_SERVICE_LABELS, *rule.by)
    # The cause is looked up, and is no label of the alert, or each new one would restart the delay.
    matchers = ",".join(f"{label}=%q" for label in ("alert", *labels))
    values = " ".join(f"$labels.{label}" for label in labels)
    cause = (
        f'{{{{ with printf "raydrift_problem{{{matchers}}}" "{alert}" {values} | query }}}}'
        ' {{ . | first | label "cause" }}{{ end }}'
    )
    expression = _lasting(f'raydrift_problem{{{_ALL}, alert="{alert}"}}', labels, rule)
    return _alert(alert, expression, rule, f"{_SERVICE} {rule.what}{cause}")


def _not_running() -> dict[str, object]:
    expression = f"""\
# Every installation of the past day, since a restart empties the Pushgateway.
group by ({_INSTALLATION}) (last_over_time({_LAST_RUN}[1d]))
unless on ({_INSTALLATION})
changes(raydrift_last_working_run_timestamp_seconds{{{_ALL}}}[3m]) > 0
or absent_over_time({_LAST_RUN}[1d])
"""
    description = (
        "{{ with $labels.installation }}raydrift installation {{ . }}{{ else }}raydrift{{ end }}"
        f"{_IN_CLUSTER} has stopped, cannot read its namespaces or cannot report, so drift may go "
        "unmended."
    )
    rule = _Rule("5m", "raydrift has had no working run for several periods.")
    # The chart names an installation <namespace>.<release>.
    home = (
        '{{ if match "[.]" $labels.installation }}'
        '{{ reReplaceAll "[.].*" "" $labels.installation }}{{ else }}default{{ end }}'
    )
    return _alert("RayDriftNotRunning", expression, rule, description, home)


def _namespace_unreadable() -> dict[str, object]:
    selector = f'raydrift_read_failed{{{_ALL}, rayservice_namespace!=""}}'
    rule = _Rule("10m", "raydrift cannot read one of its namespaces.")
    return _alert(
        "RayDriftNamespaceUnreadable",
        _lasting(selector, _SERVICE_LABELS[:-1], rule),
        rule,
        f"Namespace {{{{ $labels.rayservice_namespace }}}}{_IN_CLUSTER} cannot be read, so drift "
        "of its RayServices is neither seen nor mended.",
    )


def _service_disagrees() -> dict[str, object]:
    rule = _Rule("1h", "A service's own worker counts differ from its ConfigMap's.")
    return _alert(
        "RayDriftServiceDisagrees",
        _lasting(f'raydrift_finding{{{_ALL}, kind="service-disagrees"}}', _SERVICE_LABELS, rule),
        rule,
        f"{_SERVICE} will fall back to its own counts at the next roll or operator upgrade, until "
        "a run mends them.",
    )


def _alert(
    name: str,
    expression: str,
    rule: _Rule,
    description: str,
    namespace: str = "{{ $labels.rayservice_namespace }}",
) -> dict[str, object]:
    return {
        "alert": str(name),
        "expr": expression,
        "for": rule.delay,
        "labels": {"severity": rule.severity, "namespace": namespace},
        "annotations": {"summary": rule.summary, "description": description},
    }


class _Dumper(yaml.SafeDumper):
    """Writes expressions line by line, and folds long sentences."""


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else ">" if len(text) > 90 else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
