from contextlib import ExitStack
from unittest import mock

import pytest

from farm_hf.auditing import evaluate
from farm_hf.auditing.probes import PROBES, mdl


@pytest.fixture
def only():
    """`only(*measures, probes=names)` makes the test's audits run nothing else."""
    with ExitStack() as patches:

        def keep(*measures, probes=tuple(PROBES), with_mdl=False):
            patches.close()
            patches.enter_context(mock.patch.object(evaluate, "MEASURES", measures))
            kept = {name: PROBES[name] for name in probes}
            patches.enter_context(mock.patch.dict(PROBES, kept, clear=True))
            if not with_mdl:
                patches.enter_context(mock.patch.object(mdl, "online_code", return_value=None))

        yield keep
