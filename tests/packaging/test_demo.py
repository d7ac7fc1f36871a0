import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.lab.tools import ROOT


def test_the_demo_mends_the_drift_and_ctrl_c_stops_everything():
    command = [sys.executable, "-m", "tests.demo", "--keep"]
    environment = os.environ | {"KUBECONFIG": "/never/read"}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            lines = list(itertools.takewhile(lambda line: "describe" not in line, demo.stdout))
            gateway = urlsplit(demo.stdout.readline().split()[1])
            (export,) = (line for line in lines if line.startswith("export KUBECONFIG="))
            kubeconfig = Path(export.partition("=")[2].strip())
            server = urlsplit(
                json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
            )
            socket.create_connection(("127.0.0.1", server.port)).close()
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.stdout.read().endswith("Stopped everything.\n")
    assert "llm-active          1/1/1 -> 2/2/2\n" in lines
    assert 'raydrift_service_state{rayservice="typo",state="invalid"} 1\n' in lines
    assert not kubeconfig.parent.exists()
    for stopped in (server, gateway):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", stopped.port))
