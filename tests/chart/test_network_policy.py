"""networkPolicy. No network plugin in the lab enforces one, so this judges what is rendered."""

import pytest

ON = {"networkPolicy": {"enabled": True}}
DNS, API_SERVER = ({53, 5353}, None), ({443, 6443, 8443}, None)
MONITORING = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "mon"}}}]


def egress(manifests):
    rules = manifests["NetworkPolicy"][0]["spec"]["egress"]
    return [({each["port"] for each in rule["ports"]}, rule.get("to")) for rule in rules]


def test_it_admits_nothing_and_selects_only_raydrifts_pods(helm, ns):
    shared = {"app.kubernetes.io/name": "llm"}
    values = ON | {"hook": {"enabled": True}, "commonLabels": shared}
    manifests = helm.render(values, namespace=ns.name)
    spec = ns.plane.create(manifests["NetworkPolicy"][0])["spec"]
    assert spec["policyTypes"] == ["Ingress", "Egress"]
    assert spec.get("ingress") is None
    assert spec["podSelector"] == {"matchLabels": {"raydrift.io/run-by": "demo-raydrift"}}
    for job in (manifests["Job"][0], manifests["CronJob"][0]["spec"]["jobTemplate"]):
        labels = job["spec"]["template"]["metadata"]["labels"]
        assert spec["podSelector"]["matchLabels"].items() <= labels.items()
    assert egress(manifests) == [DNS, API_SERVER]


@pytest.mark.parametrize(
    ("url", "rule"),
    [
        ("http://push.mon.svc:9091", ({9091}, MONITORING)),
        ("http://push.mon.svc.cluster.local/prefix", ({80, 9091}, MONITORING)),
        ("https://push.example.com", ({443, 9091}, None)),
        ("http://[fd00::1]:8080", ({8080, 9091}, None)),
    ],
)
def test_the_way_to_the_pushgateway_follows_its_url(helm, url, rule):
    assert egress(helm.render(ON | {"pushgateway": {"url": url}})) == [DNS, API_SERVER, rule]


def test_given_peers_narrow_it(helm):
    api, push = [{"ipBlock": {"cidr": "10.0.0.1/32"}}], [{"podSelector": {}}]
    settings = {"enabled": True, "apiServer": api, "pushgateway": push}
    settings["extraEgress"] = [{"ports": [{"port": 3128}]}]
    values = {"networkPolicy": settings, "pushgateway": {"url": "http://push.mon.svc:9091"}}
    assert egress(helm.render(values))[1:] == [(API_SERVER[0], api), ({9091}, push), ({3128}, None)]
