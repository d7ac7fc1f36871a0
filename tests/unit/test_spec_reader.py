import base64
import json

import pytest

from reconciler.spec.configmap import read_configmap
from reconciler.spec.reader import MAX_BYTES, read_spec
from reconciler.spec.writer import group_entry

USUAL = """\
workerGroupSpecs:
  - groupName: gpu
    replicas: 2
    minReplicas: 2
    maxReplicas: 4
"""
MEANING = [{"groupName": "gpu", "replicas": 2, "minReplicas": 2, "maxReplicas": 4}]
AS_JSON = {"workerGroupSpecs": MEANING}


def meaning(spec):
    assert not spec.errors
    return [group_entry(group) for group in spec.groups]


def read(text):
    return meaning(read_spec(text, "spec"))


def with_replicas(value):
    return f"workerGroupSpecs:\n- groupName: gpu\n  replicas: {value}\n"


SAME_MEANING = {
    "usual": USUAL,
    "crlf": USUAL.replace("\n", "\r\n"),
    "cr": USUAL.replace("\n", "\r"),
    "crlf converted twice": USUAL.replace("\n", "\r\r\n"),
    "byte-order mark": "\ufeff" + USUAL,
    "dos end of file": USUAL + "\x1a",
    "no final newline": USUAL.rstrip(),
    "document markers": f"%YAML 1.2\n---\n{USUAL}...\n",
    "empty documents around": f"---\n# nothing\n---\n{USUAL}---\n",
    "pasted with its indent": "".join(f"    {line}\n" for line in USUAL.splitlines()),
    "comments and trailing blanks": USUAL.replace("\n", " \t# größe\n\n"),
    "json": json.dumps(AS_JSON),
    "compact json": json.dumps(AS_JSON, separators=(",", ":")),
    "json with tabs": "\t" + json.dumps(AS_JSON, indent="\t") + "\n\t",
    "json with an emoji": json.dumps({"workerGroupSpecs": [MEANING[0] | {"labels": {"a": "😀"}}]}),
    "flow style": json.dumps(AS_JSON).replace('"', "").replace("4}", "4,}"),
    "anchor": USUAL.replace("replicas: 2", "replicas: &n 2").replace(
        "minReplicas: 2", "minReplicas: *n"
    ),
    "merge": USUAL.replace("replicas: 2", "<<: [{replicas: 2, maxReplicas: 9}, {replicas: 7}]"),
    "snake case": USUAL.replace("Replicas", "_replicas").replace("groupName", "group_name"),
    "kebab case": USUAL.replace("Replicas", "-replicas"),
    "pascal case": USUAL.replace("minR", "MinR").replace("workerG", "WorkerG"),
    "spaces around a name": USUAL.replace("gpu", "' gpu '"),
    "block scalar name": USUAL.replace("gpu", "|\n      gpu"),
    "the rest of a group": USUAL
    + "    rayStartParams: {a: 010}\n    template: {spec: {x: !odd y}}\n",
}


@pytest.mark.parametrize("text", SAME_MEANING.values(), ids=SAME_MEANING)
def test_the_same_meaning_gives_the_same_result(text):
    assert read(text) == MEANING


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_that_kubectl_stored_as_binary_is_read(encoding):
    stored = base64.b64encode(f"# größe\n{USUAL}".encode(encoding)).decode()
    assert meaning(read_configmap("ns/cm", {}, {"workers.yaml": stored})) == MEANING


@pytest.mark.parametrize(
    ("written", "count"),
    [
        ('"2"', 2),
        ("' 2 '", 2),
        ("2.0", 2),
        ("2.000000", 2),
        ("+2", 2),
        ("!!int '2'", 2),
        ("0", 0),
        ("0.0", 0),
        ("1e+06", 1_000_000),
        ("1E3", 1000),
        ("2.147483647e+09", 2147483647),
    ],
)
def test_a_count_may_be_spelled_in_any_plain_way(written, count):
    assert read(with_replicas(written)) == [{"groupName": "gpu", "replicas": count}]


@pytest.mark.parametrize(
    "written", ["010", "'08'", "1:30", "0x10", "0o7", "1_000", "1,000", "1.000"]
)
def test_an_ambiguous_count_is_refused(written):
    (error,) = read_spec(with_replicas(written), "spec").errors
    assert error.line == 3
    assert "is ambiguous" in error.cause


@pytest.mark.parametrize(
    "written",
    ["-1", "2.5", "2147483648", "1e999", "1e-3", "two", "true", ".inf", ".nan", "٢", "9" * 5000],
)
def test_a_count_is_a_whole_number_in_range(written):
    (error,) = read_spec(with_replicas(written), "spec").errors
    assert error.cause.endswith("is not a whole number from 0 to 2147483647")
    assert len(error.cause) < 200


@pytest.mark.parametrize("written", ["", "~", "null", '""', "' '", "<no value>", "<nil>"])
def test_an_empty_count_is_left_out_with_a_warning_and_is_never_zero(written):
    spec = read_spec(with_replicas(written), "spec")
    assert meaning(spec) == [{"groupName": "gpu"}]
    assert [(w.line, w.cause) for w in spec.warnings] == [
        (3, "replicas is empty, so it is not managed")
    ]


@pytest.mark.parametrize("name", ["no", "123", "010", "1e3", "2030-01-01", "true"])
def test_a_group_name_is_text(name):
    assert read(f"workerGroupSpecs:\n- groupName: {name}\n") == [{"groupName": name}]


INVALID = {
    "nothing": ("", 1, "the spec is empty"),
    "only a comment": ("# later\n", 1, "the spec is empty"),
    "no groups": ("workerGroupSpecs: []", 1, "the spec is empty"),
    "an empty list": ("workerGroupSpecs:\n", 1, "the spec is empty"),
    "a bare list": ("- groupName: gpu", 1, 'expected "workerGroupSpecs:" at the top'),
    "a missing dash": ("workerGroupSpecs:\n  groupName: gpu", 2, "must be a list"),
    "a bare name": ("workerGroupSpecs:\n- gpu", 2, "a group needs keys"),
    "an open bracket": ("workerGroupSpecs: [\n", 1, "broken YAML"),
    "tabs": (USUAL.replace("    replicas", "\treplicas"), 3, "indent with spaces"),
    "a conflict marker": (f"{USUAL}=======\nx\n", 6, "merge conflict"),
    "a markdown fence": (f"```yaml\n{USUAL}```", 1, "remove the Markdown fence"),
    "a comment in json": ('{\n// why\n"workerGroupSpecs": []}', 2, 'comments start with "#"'),
    "a control character": (USUAL + "\x00", 6, "control character"),
    "a misspelt key": (USUAL.replace("maxReplicas", "maxReplcas"), 5, "did you mean maxReplicas?"),
    "a short key": (USUAL.replace("maxReplicas", "max"), 5, "did you mean maxReplicas?"),
    "a misspelt top key": ("workerGroups: []", 1, "did you mean workerGroupSpecs?"),
    "a key too far left": (USUAL + "replicas: 3", 6, "it belongs in a group"),
    "a key twice": (USUAL + "    replicas: 3", 6, "replicas is given twice (first on line 3)"),
    "a key in two spellings": (USUAL + "    min_replicas: 2", 6, "minReplicas is given twice"),
    "a group twice": (USUAL + "  - groupName: gpu", 6, 'group "gpu" is given twice'),
    "no name": ("workerGroupSpecs:\n- replicas: 1", 2, "has no groupName"),
    "curly quotes": (USUAL.replace("gpu", "\u201cgpu\u201d"), 2, "U+201C"),
    "an invisible space": (USUAL.replace("gpu", "gpu\u200b"), 2, "U+200B"),
    "min above max": (USUAL.replace("4", "1"), 4, "minReplicas 2 is above maxReplicas 1"),
    "two documents": (f"{USUAL}---\n{USUAL}", 7, "a second YAML document"),
    "a template": (with_replicas("{{ .Values.n }}"), 3, "not rendered"),
    "a list as a count": (with_replicas("[2]"), 3, "but is a list"),
    "a tag": (with_replicas("!Ref 2"), 3, 'tagged "!Ref"'),
    "an unknown alias": (with_replicas("*n"), 3, "an alias has no complete anchor"),
    "an alias inside itself": ("workerGroupSpecs: &a [*a]", 1, "no complete anchor"),
}


@pytest.mark.parametrize(("text", "line", "cause"), INVALID.values(), ids=INVALID)
def test_an_invalid_spec_names_the_line_and_cause_and_has_no_groups(text, line, cause):
    spec = read_spec(text, "spec")
    (error,) = spec.errors
    assert cause in error.cause
    assert error.line == line
    assert spec.groups == ()


def test_every_error_is_reported_in_the_order_of_the_lines():
    text = "workerGroupSpecs:\n- groupName: a\n  replicas: x\n  mni: 1\n- replicas: 010\n"
    assert [error.line for error in read_spec(text, "spec").errors] == [3, 4, 5, 5]


@pytest.mark.parametrize(
    "text",
    [
        "password: hunter2\n",
        "hunter2 and more\n",
        USUAL + "    template: {env: hunter2\n",
        USUAL + "    template: a: hunter2\n",
        USUAL + "    numOfHosts: {token: hunter2}\n",
    ],
)
def test_a_message_never_quotes_the_rest_of_the_document(text):
    errors = read_spec(text, "spec").errors
    assert errors
    assert "hunter2" not in str(errors)


def many_groups(count):
    return "workerGroupSpecs:\n" + "".join(f"- groupName: g{n}\n" for n in range(count))


def nested(depth):
    return USUAL + "    template: " + "[" * (depth - 3) + "]" * (depth - 3)


def padded(size):
    return USUAL + "#" * (size - len(USUAL))


@pytest.mark.parametrize(
    ("make", "limit", "cause"),
    [
        (many_groups, 1000, "more than 1,000 groups"),
        (nested, 64, "nested more than 64 deep"),
        (padded, MAX_BYTES, "larger than 1 MiB"),
    ],
)
def test_a_spec_is_read_up_to_each_limit_and_refused_just_past_it(make, limit, cause):
    assert read(make(limit))
    (error,) = read_spec(make(limit + 1), "spec").errors
    assert cause in error.cause


def test_a_configmap_with_one_key_may_call_it_anything():
    assert meaning(read_configmap("ns/cm", {"counts": USUAL}, {})) == MEANING


def test_among_several_keys_only_workers_yaml_is_read():
    assert meaning(read_configmap("ns/cm", {"a": "x", "workers.yaml": USUAL}, {})) == MEANING
    spec = read_configmap("ns/cm", {"a": USUAL, "b": USUAL}, {})
    assert spec.errors[0].at(spec.origin) == (
        'ConfigMap ns/cm: it has no key workers.yaml; its keys are "a", "b"'
    )
