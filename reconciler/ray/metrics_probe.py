"""Prints Serve's figures on requests. Arguments: SECONDS, then HOST:PORT of each worker's metrics.

An admission policy may pin this very text.
"""

import json
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

signal.alarm(seconds := int(sys.argv[1]))

SAMPLE = re.compile(
    r"^ray_serve_(?:deployment|replica)_"
    r"((?:max_)?processing_\w+|utilization_percent)\{(.*)\} (\S+)$",
    re.MULTILINE,
)
LABEL = r"(\w+)=\x22((?:[^\x22\\]|\\.)*)"  # \x22 is a double quote, which this text must not need


def samples(address: str) -> list[tuple[str, str, float]]:
    with suppress(Exception):  # that worker's requests are then of unknown length
        reply = build_opener(ProxyHandler({})).open(f"http://{address}/metrics", None, seconds / 3)
        return [
            (labels["replica"], labels.get("le", name), float(value))
            for name, text, value in SAMPLE.findall(reply.read().decode())
            for labels in [dict(re.findall(LABEL, text))]
        ]
    return []


found = ThreadPoolExecutor(50).map(samples, sys.argv[2:])
sys.stdout.write(json.dumps([sample for each in found for sample in each]))
