import re
import shlex

import pytest

from reconciler import __version__
from reconciler.base.errors import explain
from reconciler.base.retry import parse_retry_after
from reconciler.cli.main import raydrift


@pytest.mark.parametrize("command", raydrift.commands)
def test_each_command_has_help_with_an_example(offline, command):
    example = offline(command, "--help", status=0).stdout.partition("Example:")[2]
    uses = re.findall(rf"raydrift {command}\b([^|>;&\n]*)", example.partition("Options:")[0])
    assert uses
    for arguments in uses:  # it raises unless the command would take them
        raydrift.commands[command].make_context(command, shlex.split(arguments, comments=True))


def test_it_prints_its_version(offline):
    assert offline("--version", status=0).stdout == f"raydrift {__version__}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["mend"],
        ["run", "--frobnicate"],
        ["run", "--timeout", "0"],
        ["run", "--timeout", "nan"],
        ["run", "--max-scale-down", "-1"],
        ["run", "-l", ""],
        ["run", "-n", ""],
        ["run", "--context", ""],
        ["run", "../secrets"],
        ["run", "--installation", ""],
        ["run", "--pushgateway", "ftp://user:hunter2@127.0.0.1"],
        ["run", "--pushgateway", "127.0.0.1:port"],
        ["run", "--pushgateway", "http://localhost:1/hunter2@127.0.0.1"],
        ["run", "--pushgateway", "me:hunter2@127.0.0.1:1", "--pushgateway-token-file", "f"],
        ["diff", "-o", "xml"],
        ["validate"],
        ["run", "--wait", "0"],
        ["run", "--wait", "5", "--dry-run"],
        ["run", "--fail-on", "hled"],
        ["diff", "-f", "-", "-n", "a", "-n", "b"],
        ["wait"],
        ["scale", "llm", "--for", "1h"],
        ["scale", "llm", "gpu=6"],
        *(["scale", "llm", size, "--for", "1h"] for size in ("6", "gpu=", "gpu=-1", "gpu=010")),
        ["scale", "llm", "gpu=2147483648", "--for", "1h"],
        ["scale", "llm", "gpu=1", "gpu=2", "--for", "1h"],
        ["resume"],
        ["resume", "llm", "--all"],
        ["resume", "llm", "-A"],
        ["pause", "llm"],
        ["pause", "llm", "--for", "2"],
        ["pause", "llm", "--for", "0s"],
        ["pause", "llm", "--for", "999999d"],
    ],
    ids=" ".join,
)
def test_wrong_usage_is_exit_status_2(offline, arguments):
    result = offline(*arguments, status=2)
    assert result.stderr
    assert not result.stdout
    assert "hunter2" not in result.stderr


def test_a_wrong_variable_is_wrong_usage_too(offline):
    assert "--observe" in offline("run", RAYDRIFT_OBSERVE="perhaps", status=2).stderr


def test_each_option_of_run_has_its_variable():
    options = [each for each in raydrift.commands["run"].params if each.name != "names"]
    names = [option.opts[0].removeprefix("--").replace("-", "_").upper() for option in options]
    assert [option.envvar for option in options] == [f"RAYDRIFT_{name}" for name in names]


def test_an_unexpected_error_gives_its_place_and_withholds_its_text():
    with pytest.raises(ValueError, match="hunter2") as caught:
        int("Bearer hunter2")
    message = explain(caught.value)
    assert message.startswith("Unexpected ValueError at test_command_line.py:")
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("3", 3), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), (None, None)],
)
def test_retry_after_holds_seconds_or_a_date(header, seconds):
    assert parse_retry_after(header) == seconds
