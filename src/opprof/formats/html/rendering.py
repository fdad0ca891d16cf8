"""Fills the templates, in which users' text stays text."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from opprof.formats import text
from opprof.version import VERSION

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_SENTENCE = 2000
_MAX_NAME = 200


def clipped(words: str, most: int = _MAX_NAME) -> str:
    """Cuts the middle, as names often differ at the end."""
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


def _as_text(value: object) -> object:
    """Applies to all that a template prints, before it is escaped."""
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    if isinstance(value, str) and not isinstance(value, Markup):
        return clipped(text.printable(value), _MAX_SENTENCE)
    return value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    # Taking a context keeps Jinja from applying it to the templates' own text.
    finalize=jinja2.pass_context(lambda _, value: _as_text(value)),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters.update(clipped=clipped, plural=text.plural)


def render_fragment(**values: object) -> str:
    return _ENVIRONMENT.get_template("fragment.html").render(values)


def render_page(template: str, **values: object) -> str:
    """Returns a page in ASCII, so that it is right in whatever encoding stdout has."""
    style, script = ((_TEMPLATES / name).read_text("ascii") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = _ENVIRONMENT.get_template(template).render(
        values,
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
        version=VERSION,
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _hash_source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
