"""Makes text from users and servers safe to show."""

_LONGEST_QUOTE = 80
_MOST_LISTED = 6


def printable(text: str) -> str:
    """Spell out newlines, terminal escapes and invisible characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def quote(text: str) -> str:
    """A key, value or name as it appears inside a message."""
    return '"' + printable(shorten(text, _LONGEST_QUOTE).replace('"', '\\"')) + '"'


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some_of(items: list[str], separator: str = "; ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join([*items[:_MOST_LISTED], *([f"{more} more"] if more > 0 else [])])
