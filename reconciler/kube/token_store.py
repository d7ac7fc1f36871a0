"""Saves renewed OIDC tokens in a kubeconfig, and leaves every other character of it as it is."""

import errno
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import cast

import yaml

from reconciler.kube.kubeconfig import MISSHAPEN, Entry, unusable

_LOCK_TRIES = 20  # a tenth of a second apart
_ROOM_FOR_TOKENS = 64 << 10  # an ID token with hundreds of groups has a quarter of this


def renew_in_file(user: Entry, renew: Callable[[], Mapping[str, str]]) -> Mapping[str, str]:
    """Calls `renew` only once it is certain that its tokens can be saved.

    The file is written in place, as kubectl writes it, which keeps its links, owner and mode.
    """
    with _kubectl_lock(user.file), user.file.open("r+b", buffering=0) as file:
        original = file.read()
        size = len(original)
        _edited(user, {"id-token": "trial", "refresh-token": "trial"}, original)
        try:
            # Blank lines claim the room first, in case the disk is full.
            if file.write(b"\n" * _ROOM_FOR_TOKENS) < _ROOM_FOR_TOKENS:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
            tokens = renew()
            new = _edited(user, tokens, original).encode()
            file.seek(0)
            file.write(new.ljust(size, b"\n"))
            size = len(new)
        finally:
            file.truncate(size)
    return tokens


def _edited(user: Entry, tokens: Mapping[str, str], original: bytes) -> str:
    """The file's new text, once parsing it has shown that only the tokens changed."""
    with suppress(yaml.YAMLError, StopIteration, *MISSHAPEN):
        text = original.decode()
        expected = yaml.safe_load(text)
        position = [item.get("name") for item in expected["users"]].index(user.name)
        expected["users"][position]["user"]["auth-provider"]["config"].update(tokens)
        for key, token in tokens.items():
            text = _with_value(text, position, key, token)
        if yaml.safe_load(text) == expected:
            return text
    raise unusable(
        user.file,
        "its OIDC token has expired, and new ones cannot be saved in this form of YAML, "
        "so let `kubectl get rayservices` renew it",
    )


def _with_value(text: str, position: int, key: str, value: str) -> str:
    root = cast("yaml.Node", yaml.compose(text, yaml.SafeLoader))  # the text is not empty
    config = _pair(root, "users")[1].value[position]
    for name in ("user", "auth-provider", "config"):
        config = _pair(config, name)[1]
    line = f"{json.dumps(key)}: {json.dumps(value)}"  # valid in both YAML and JSON
    if key not in (name.value for name, _ in config.value):
        mark = _pair(config, "refresh-token")[0].start_mark
        separator = ", " if config.flow_style else "\n" + " " * mark.column
        return text[: mark.index] + line + separator + text[mark.index :]
    name_node, old = _pair(config, key)
    start = name_node.end_mark.index
    end = len(text[: old.end_mark.index].rstrip())  # a block of text ends after its line break
    return f"{text[:start]}: {json.dumps(value)}{text[end:]}"


def _pair(mapping: yaml.Node, key: str) -> tuple[yaml.Node, yaml.Node]:
    return next((name, value) for name, value in mapping.value if name.value == key)


@contextmanager
def _kubectl_lock(file: Path) -> Iterator[None]:
    """Goes on without a lock that is stale or cannot be made: losing the token would be worse."""
    lock = file.with_name(f"{file.name}.lock")
    with ExitStack() as stack:
        for _ in range(_LOCK_TRIES):
            try:
                lock.touch(exist_ok=False)
                stack.callback(lock.unlink, missing_ok=True)
            except FileExistsError:
                time.sleep(0.1)
                continue
            except OSError:
                pass
            break
        yield
