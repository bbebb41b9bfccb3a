"""The steps of each command: read, split, fit, audit, save. They load the heavy libraries."""
