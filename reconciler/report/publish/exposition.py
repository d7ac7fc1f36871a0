"""Writes Prometheus's text format a part at a time, so that the whole text is never in memory.

Written in one call, the text of 10,000 services is 42 MB, and is held three times over.
"""

import gzip
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import cast

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

_SAMPLES_IN_A_PART = 2000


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
    for family in gauges.collect():
        # The Pushgateway refuses a second HELP or TYPE line, so only this part has them.
        heading = generate_latest(_Part(family, ()))
        yield heading
        samples = iter(family.samples)
        for first in samples:
            part = _Part(family, chain([first], islice(samples, _SAMPLES_IN_A_PART - 1)))
            yield generate_latest(part).removeprefix(heading)


@dataclass(frozen=True, slots=True)
class _Part(Collector):
    family: Metric
    samples: Iterable[Sample]

    def collect(self) -> Iterator[Metric]:
        metric = Metric(self.family.name, self.family.documentation, self.family.type)
        metric.samples = cast("list[Sample]", self.samples)
        yield metric
