"""Filling the Jinja templates of this folder, so that users' text stays text.

A page extends `base.html.jinja` and includes its own style and script files. It embeds an image
with `{{ image | data_url }}`, and hands data to its script with `{{ data | tojson }}`.
"""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from anchorcli import __version__
from anchorcli.base.text import counted, printable
from anchorcli.io.images import data_url


def fill(template: str, **values: object) -> str:
    """The text of `template` with `values`. Those that are not `Markup` are escaped."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_encodable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["version"] = __version__
    environment.filters.update(counted=counted, data_url=data_url)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _encodable(value: object) -> object:
    # A file name that is not UTF-8 holds surrogates. `Markup`, a subclass of `str`, is our own.
    return printable(value) if type(value) is str else value
