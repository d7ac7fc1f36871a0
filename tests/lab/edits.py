"""Seeded pod templates and edits of them, drawn from the CRD's schema.

They lean to what is hard to foresee: empty values, defaults and other spellings of a quantity.
"""

import copy

QUANTITIES = [0, 1, "1", "1000m", "1.0", "+1", "0.5", "500m", "1.500", "1e3", "1k", "1000"]
QUANTITIES += ["1Gi", "1024Mi", "1073741824", "1.5Gi", "1536Mi", "0.1Ki", "8Gi", "0Mi", "12e-1"]
TEXTS = ["", "", "a", "<b> & \u2028 é", 'c\n\t"d"\\']


def value(schema, random, share=0.5, *, required=False):
    """One that the API server takes, with about that share of its optional fields."""
    if "enum" in schema:
        return random.choice(schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return random.choice(QUANTITIES if "pattern" in schema else [0, 80, "80", ""])
    if schema["type"] == "array":
        return [value(schema["items"], random, share)][: random.choice([0, 1, 1, 1])]
    if schema["type"] == "string" and required:  # Go may drop an empty one, and then cannot write
        return random.choice(TEXTS[2:])
    if schema["type"] != "object":
        simple = {"string": TEXTS, "integer": [0, 0, 1], "boolean": [False, False, True]}
        return random.choice([*simple[schema["type"]], *filter(None, [schema.get("default")])])
    fields, needed = _fields(schema), schema.get("required", ())
    chosen = [key for key in fields if key in needed or random.random() < share]
    return {key: value(fields[key], random, share, required=key in needed) for key in chosen}


def template(schema, random):
    made = value(schema, random)
    pod = schema["properties"]["spec"]
    container = value(pod["properties"]["containers"]["items"], random, 0.7)
    return made | {"spec": value(pod, random) | {"containers": [container]}}


def edited(template, schema, random):
    """With one field added, removed or changed, and a description of that."""
    template = copy.deepcopy(template)
    path, holder, key, inner, required = random.choice(list(_places(template, schema, "")))
    if key in holder and not required and random.random() < 0.5:
        return template, f"{path} was {holder.pop(key)!r}"[:300]
    old, holder[key] = holder.get(key), value(inner, random, share=0, required=required)
    return template, f"{path} from {old!r} to {holder[key]!r}"[-300:]


def _fields(schema):
    anything = schema.get("additionalProperties")
    return dict.fromkeys(("z", "replicas"), anything) if anything else schema.get("properties", {})


def _places(held, schema, path):
    if isinstance(held, list):
        for each in held:
            yield from _places(each, schema["items"], f"{path}[]")
    elif isinstance(held, dict):
        for key, inner in _fields(schema).items():
            if f"{path}.{key}" not in {".spec", ".spec.containers"}:  # the operator needs these
                yield f"{path}.{key}", held, key, inner, key in schema.get("required", ())
            if key in held:
                yield from _places(held[key], inner, f"{path}.{key}")
