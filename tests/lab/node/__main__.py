"""`make test-cluster`: fetches what the node needs, then runs pytest in the sandbox."""

import sys

from tests.lab import kuberay
from tests.lab.node import images, programs, sandbox

if obstacle := sandbox.obstacle():
    sys.exit(obstacle)
try:
    programs.fetch_all()
    kuberay.operator_binary()
    kuberay.crd_folder()
    images.build_all()
    sys.exit(sandbox.run_sealed([sys.executable, "-m", "pytest", "-m", "cluster", *sys.argv[1:]]))
except KeyboardInterrupt:
    sys.exit("\nStopped everything.")
