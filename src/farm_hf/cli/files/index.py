"""`index_of`, until its users import it from `searching`."""

from .searching import index_of

__all__ = ["index_of"]
