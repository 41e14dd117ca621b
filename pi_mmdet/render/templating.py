"""The Jinja environment of our pages. Everything is escaped, and a missing variable is an error."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
from jinja2 import BytecodeCache, Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup

from pi_mmdet.core.code_cache import keep, kept
from pi_mmdet.core.version import __version__
from pi_mmdet.render import numbers
from pi_mmdet.render.table_files import typeset_number

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, /, *, folder: Path | None = None, **context: object) -> str:
    """Fill a template. One in another package's `folder` may extend `base.html` and import `parts.html`."""
    return _environment(folder).get_template(template).render(context)


def data_address(content: bytes, media_type: str) -> str:
    """A picture as the `src` of an `<img>`, so that the page stays one file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


class _CompiledTemplates(BytecodeCache):
    """Compiling the audit's page takes longer than filling it."""

    def load_bytecode(self, bucket: Bucket) -> None:
        if code := kept("template", self._origin(bucket)):
            bucket.bytecode_from_string(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        keep("template", self._origin(bucket), bucket.bytecode_to_string())

    def _origin(self, bucket: Bucket) -> str:
        """The options in this file, escaping among them, are compiled in."""
        return repr((bucket.key, bucket.checksum, jinja2.__version__, Path(__file__).read_bytes()))


@cache
def _environment(folder: Path | None) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([_TEMPLATES] if folder is None else [folder, _TEMPLATES]),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=StrictUndefined,
        # Folding constants takes longer than the one rendering that it would speed up.
        optimized=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=numbers.points, counted=numbers.count, typeset=typeset_number)
    environment.globals.update(asset=_asset, script_hash=_script_hash, version=__version__)
    return environment


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def _script_hash(name: str) -> str:
    """How a content security policy names the one script that may run."""
    return "sha256-" + base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()
