"""The default eraser."""

from .method import Weave

METHODS = {"weave": Weave}
