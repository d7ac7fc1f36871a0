"""Writes gauges in Prometheus's text format, a part at a time, so that no fleet's is held whole.

prometheus-client's writer would hold the 42 MB of 10,000 services three times over.
"""

import functools
import gzip
import io
from collections.abc import Iterator
from itertools import islice

from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_LINES_IN_A_PART = 2000
_number = functools.lru_cache(floatToGoString)


def as_text(gauges: Collector) -> bytes:
    text = io.BytesIO()
    text.writelines(_parts(gauges))
    return text.getvalue()


def as_gzip(gauges: Collector) -> bytes:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6) as text:
        text.writelines(_parts(gauges))
    return packed.getvalue()


def _parts(gauges: Collector) -> Iterator[bytes]:
    lines = _lines(gauges)
    while part := "".join(islice(lines, _LINES_IN_A_PART)):
        yield part.encode()


def _lines(gauges: Collector) -> Iterator[str]:
    for family in gauges.collect():
        name = family.name
        yield f"# HELP {name} {family.documentation}\n# TYPE {name} gauge\n"
        for sample in family.samples:
            labels = ",".join(map(_label, sorted(sample.labels.items())))
            series = f"{name}{{{labels}}}" if labels else name
            yield f"{series} {_number(sample.value)}\n"


@functools.lru_cache  # neighbouring series share most of their labels
def _label(label: tuple[str, str]) -> str:
    name, value = label
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'
