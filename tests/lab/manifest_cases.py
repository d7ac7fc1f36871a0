"""Makes files of manifests at random, in the many spellings that kubectl accepts."""

import json
from random import Random

SCALARS = [
    *("a", "y", "N", "on", "Off", "true", "~", "null", "0", "12", "-7", "+3", "010", "08", "0o17"),
    *("0x1F", "-0b11", "1_000", "_1", "1:30", "1.0", "1.50", ".5", "._5", "1.", "1e3", "1E-2"),
    *("1e30", "1e400", "9007199254740993", "9223372036854775808", "2001-01-01", "=", "1.2.3"),
    *("'it''s'", '"a\\tb\\u00e9\\N"', "'010'", '""', "\u00a0", "\u00e9\U0001f600", "a b # c"),
    *("!!str 12", "!!str ~", "!!int '12'", '!!float "1"', "!!bool 'yes'", "!!null ''", "! 12"),
    *("!own 12", "!!binary aGk=", "!!timestamp 2001-01-01", "!!set {a: b}", "!own [1]"),
    *('"a\x85b"', "'a\u2028b'", '"a\u2029 b"'),
]
KEYS = [*"abc", "'a'", "on", "n", "010", "0x10", "3.10", "1e6", "1234567.0", "3.14159265", "'<<'"]
MERGE_KEYS = ["<<", "<<", "!!merge '<<'"]
BLOCK_LINES = ["text", "more text ", "", "", "  indented", "# kept", "---", "a: b", "x\ty"]
SEPARATORS = ["---\n", "--- # next\n", "---\t\n", "---\n---\n", "...\n---\n", "---\n\ufeff"]
ENCODINGS = ["utf-8", "utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"]
JSON_VALUES = [
    *("1", "1.0", "-1e2", "0.25", "true", "null", '"010"', '"a\\/b"', '"\\\\"', '"{\\"[,"'),
    *('"\\ud83d\\ude00"', '"\\ud800"', '"\\u0000"', '"a\x85 b\u2028\x7f"', '"\\\\ud83d\\\\ude00"'),
]
JSON_KEYS = ['"a"', '"b"', '"on"', '"<<"', json.dumps("k" * 1100)]


class Maker:
    """Every object is a RayService with a name of its own, and a random value in `spec.x`."""

    def __init__(self, seed):
        self.random, self.seed, self.count = Random(seed), seed, 0
        self.pick = self.random.choice
        self.mappings = []  # the anchors of this document that may be merged

    def file(self):
        text = self.pick([self.yaml_stream, self.yaml_stream, self.json_stream])()
        encoding = self.pick(ENCODINGS)
        return (("\ufeff" if "16" in encoding else "") + text).encode(encoding)

    def some(self, make, least=1, most=3):
        return [make() for _ in range(self.random.randint(least, most))]

    def name(self):
        self.count += 1
        return f"s{self.seed}-{self.count}"

    def yaml_stream(self):
        text = self.pick(["", "---\n", "# head\n\n"]) + self.document()
        text += "".join(self.some(lambda: self.pick(SEPARATORS) + self.document(), 0, 2))
        text += self.pick(["", "", "", "---", "...\nnot: [read\n"])
        text = self.pick([text, text.removesuffix("\n")])
        return text.replace("\n", self.pick(["\n", "\n", "\r\n", "\r\r\n", *self.rare_ends(text)]))

    def rare_ends(self, text):
        """kubectl takes such a file for one line, which it refuses if that starts with dashes."""
        return [] if text.startswith("---") or "\ufeff" in text else ["\r", "\x85"]

    def document(self):
        self.mappings = []
        kind = self.pick(["RayService"] * 3 + ["List", "RayServiceList", "Other"])
        if kind == "RayService":
            return self.pick(["", "", "&top\n"]) + self.service("")
        items = self.some(lambda: "-\n" + self.service("  ", typed=kind != "RayServiceList"), 0)
        return f"apiVersion: ray.io/v1\nkind: {kind}\nitems:\n" + "".join(items)

    def service(self, margin, *, typed=True):
        kind = self.pick(["kind: RayService", "kind: !!str RayService", "<<: {kind: RayService}"])
        namespace = self.pick(["", ", namespace: a", ", namespace: null", ", namespace: 'null'"])
        lines = ["apiVersion: ray.io/v1", kind] if typed else []
        lines += [f"metadata: {{name: {self.name()}{namespace}}}", "spec:"]
        head = "".join(f"{margin}{line}\n" for line in lines)
        return f"{head}{margin}  x:{self.mapping(margin + '    ', 2)}"

    def value(self, margin, depth):
        """What follows a colon or a dash, to the end of its last line."""
        makers = [self.scalar, self.block] + [self.mapping, self.sequence] * (depth > 0)
        return self.pick(makers)(margin + "  ", depth - 1)

    def scalar(self, _margin, _depth):
        return f" {self.pick(SCALARS + [f'*{name}' for name in self.mappings])}\n"

    def block(self, margin, _depth):
        signs = self.random.sample([self.pick(["", "-", "+"]), self.pick(["", "1", "2"])], 2)
        lines = ["first", *self.some(lambda: self.pick(BLOCK_LINES), 0, 4)]
        body = "".join(f"{margin}{line}\n" if line else "\n" for line in lines)
        return f" {self.pick('|>')}{''.join(signs)}\n{body}"

    def sequence(self, margin, depth):
        return "\n" + "".join(self.some(lambda: f"{margin}-{self.value(margin, depth)}"))

    def mapping(self, margin, depth):
        anchor = self.pick("pqrs")
        self.mappings = [each for each in self.mappings if each != anchor]  # it may not hold itself
        body = "".join(self.some(lambda: margin + self.entry(margin, depth), 1, 4))
        self.mappings.append(anchor)
        return f" &{anchor}\n{body}"

    def entry(self, margin, depth):
        if self.random.random() < 0.7:
            return f"{self.pick(KEYS)}:{self.value(margin, depth)}"
        sources = ["{a: 1, b: 2}", "{b: 3, c: 4}", *(f"*{name}" for name in self.mappings)]
        several = f"[{', '.join(self.some(lambda: self.pick(sources)))}]"
        return f"{self.pick(MERGE_KEYS)}: {self.pick([self.pick(sources), several])}\n"

    def json_stream(self):
        def document():
            if self.random.random() < 0.7:
                return self.json_service()
            items = ",".join(self.some(self.json_service, 0))
            return f'{{"apiVersion": "v1", "kind": "List", "items": [{items}]}}'

        return "".join(self.some(lambda: self.space() + document())) + self.space()

    def json_service(self):
        head = '{"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": '
        return f'{head}"{self.name()}"}}, "spec": {{"x": {self.json_mapping(2)}}}}}'

    def json_mapping(self, depth):
        def value():
            if depth and self.random.random() < 0.3:
                return f"[{self.json_mapping(depth - 1)}{self.space()}]"
            return self.pick(JSON_VALUES)

        pairs = self.some(lambda: f"{self.pick(JSON_KEYS)}{self.space()}:{self.space()}{value()}")
        return f"{{{','.join(pairs)}}}"

    def space(self):
        return self.pick(["", "", " ", "\n", "\r\n", "\t", "\n\t", "\r"])
