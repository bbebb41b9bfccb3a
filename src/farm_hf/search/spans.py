from ..data.spans import short_spans

__all__ = ["short_spans"]
