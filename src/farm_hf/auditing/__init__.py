"""Measures test rows: probes, rates and their intervals. `report` grades and words the numbers."""
