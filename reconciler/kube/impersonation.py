"""The headers for a kubeconfig's `as` and its like, which the Kubernetes client ignores."""

from urllib.parse import quote

from reconciler.kube.kubeconfig import Entry, unusable

Headers = tuple[tuple[str, str], ...]  # a name may repeat


def impersonation_headers(user: Entry) -> Headers:
    settings = user.settings
    values = {
        "User": [settings["as"]] if settings.get("as") else [],
        "Uid": [settings["as-uid"]] if settings.get("as-uid") else [],
        "Group": settings.get("as-groups") or [],
    }
    for key, extra in (settings.get("as-user-extra") or {}).items():
        values[f"Extra-{quote(key, safe='')}"] = extra or []
    if any(values.values()) and not values["User"]:
        raise unusable(user.file, "as-uid, as-groups and as-user-extra need `as`")
    for texts in values.values():
        if not (isinstance(texts, list) and all(str(text).isprintable() for text in texts)):
            raise unusable(user.file, "`as` takes a name, and as-groups and extras take lists")
    # The server expects UTF-8, and Python writes headers as Latin-1.
    return tuple(
        (f"Impersonate-{name}", str(text).encode().decode("latin-1"))
        for name, texts in values.items()
        for text in texts
    )
