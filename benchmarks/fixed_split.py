"""An audit whose probes are tested on given rows, so that all methods are scored on the same."""

from typing import Any

import numpy as np

from farm_hf import AuditReport
from farm_hf.auditing.audit import gather
from farm_hf.auditing.evaluate import RunFacts, evaluate
from farm_hf.data.groups import read_attributes
from farm_hf.data.tasks.scores import read_scored_task
from farm_hf.data.vectors import read_whole


def audit_on(
    test_mask: np.ndarray,
    x: Any,
    groups: Any,
    labels: Any = None,
    predictions: Any = None,
    original: Any = None,
    continuous: bool = False,
    random_state: int = 0,
) -> AuditReport:
    """Audit as `farm_hf.audit` does, with the rows of `test_mask` as the probes' test rows."""
    task = None if labels is None else read_scored_task(labels, [predictions], False, None, None)
    views = [read_whole(view) for view in (x, original) if view is not None]
    attributes = read_attributes(groups, continuous)
    evidence = gather(attributes, task, views, random_state=random_state, probe_test=test_mask)
    return evaluate(evidence, RunFacts("benchmarks.fixed_split.audit_on"))
