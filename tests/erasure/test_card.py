"""The card of an eraser that is saved without an encoder."""

import re

import numpy as np

from farm_hf import FaRMEraser


def test_its_code_runs_as_typed_and_gives_the_values_that_it_lists(tmp_path):
    groups = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 12)) + groups[:, None]
    FaRMEraser("linear").fit(x, groups).save_pretrained(tmp_path)
    card, scope = (tmp_path / "README.md").read_text("utf-8"), {"NAME": str(tmp_path)}
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], scope)
    listed = [float(value) for value in re.search(r"\| erased \| (.*) \|", card)[1].split(",")]
    np.testing.assert_allclose(scope["erased"].detach()[0, : len(listed)], listed, atol=1e-4)
