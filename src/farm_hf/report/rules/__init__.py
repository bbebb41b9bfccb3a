"""The rules of the core's measures: `RULES` in the module that has the measure's name."""
