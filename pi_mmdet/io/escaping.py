"""Text that quotes users' files, made safe to print."""

import io
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


def escaped(text: str) -> str:
    """One line, in which a control code such as the terminal's escape is written as in Python: `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or unicodedata.category(each) == "Zs" else ascii(each)[1:-1] for each in text
    )


def escaped_lines(text: str, indent: str = "") -> str:
    """The same for text of several lines. With `indent`, a name with a line break cannot pass for another message."""
    return f"\n{indent}".join(map(escaped, text.split("\n")))


@contextmanager
def escaping_stdout() -> Iterator[None]:
    """A name that the terminal cannot encode would end in a traceback."""
    with ExitStack() as undo:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")
            undo.callback(sys.stdout.reconfigure, errors="strict")
        yield
