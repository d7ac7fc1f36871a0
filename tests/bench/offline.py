"""`validate`, beside a kubectl call that reads the same files and asks no server."""

import os
import shutil
from functools import partial
from itertools import product

from tests.bench import measure
from tests.bench.inputs import manifests
from tests.lab import shapes
from tests.lab.process import clean_environment
from tests.lab.tools import tool

SIZES = (200, 2000)


def _with_pod_templates(size, namespace):
    one = manifests(1, 0).replace("name: s0", "namespace: NAMESPACE\n  name: s0")
    copies = (one.replace("s0", f"s{n}").replace("NAMESPACE", namespace(n)) for n in range(size))
    return {"all.yaml": "".join(copies)}


SHAPES = {"one stream with pod templates": _with_pod_templates} | shapes.VALID


def validate(command, folder):
    """Prints both costs for each shape of input. `command` is the path of raydrift."""
    inputs = folder / "validate"
    environment = clean_environment(folder, KUBECONFIG=os.devnull)
    kubectl = [tool("kubectl"), "annotate", "--local", "-R", "-f", inputs, "none-", "-o", "name"]
    contenders = [
        partial(measure.process, each, environment)
        for each in ([command, "validate", inputs], kubectl)
    ]
    for shape, make in SHAPES.items():
        print(f"validate, {shape}:")
        for (where, namespace), size in product(shapes.NAMESPACES.items(), SIZES):
            for name, text in make(size, namespace).items():
                (inputs / name).parent.mkdir(parents=True, exist_ok=True)
                (inputs / name).write_text(text)
            ours, theirs = measure.side_by_side(3, *contenders)
            print(f"  {size:,} services in {where}: raydrift {ours}, kubectl {theirs}", flush=True)
            shutil.rmtree(inputs)
