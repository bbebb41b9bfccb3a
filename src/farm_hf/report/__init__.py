"""The result as a verdict, a page and JSON. Nothing here measures."""
