"""The Jinja set-up of every page. It is apart from `page`, whose charts load matplotlib."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def page_environment() -> Environment:
    """Its templates escape all that they are given."""
    return Environment(
        loader=PackageLoader("farm_hf.auditing.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
