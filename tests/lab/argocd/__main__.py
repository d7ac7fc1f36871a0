"""`make test-argocd`: fetches what Argo CD needs, then runs pytest in the sandbox."""

import sys

from tests.lab import kuberay
from tests.lab.argocd.servers import PROGRAMS
from tests.lab.node import sandbox
from tests.lab.tools import CONDA, tool

if obstacle := sandbox.obstacle():
    sys.exit(f"Argo CD runs in the real node's sandbox. {obstacle}")
try:
    for program in (*CONDA, *PROGRAMS):
        tool(program)
    kuberay.operator_binary()
    kuberay.crd_folder()
    sys.exit(sandbox.run_sealed([sys.executable, "-m", "pytest", "-m", "argocd", *sys.argv[1:]]))
except KeyboardInterrupt:
    sys.exit("\nStopped everything.")
