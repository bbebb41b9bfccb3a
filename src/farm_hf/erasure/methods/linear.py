"""The gentlest eraser: a projection that gives every group the same mean."""

import numpy as np
import torch
from torch import Tensor

from ..fitting import Fitted, Job, Method, dense


def mean_directions(sums: list[Tensor], sizes: list[Tensor]) -> Tensor:
    """An orthonormal basis, (r, d), of the differences between each attribute's group means."""
    means = [
        total[size > 0] / size[size > 0, None] for total, size in zip(sums, sizes, strict=True)
    ]
    differences = torch.cat([mean - mean.mean(0) for mean in means]).double()
    _, singular, directions = torch.linalg.svd(differences, full_matrices=False)
    return directions[singular > 1e-5 * singular[0]]


class Linear(Method):
    def fit(self, job: Job) -> Fitted:
        width = job.vectors.shape[1]
        numbers = [attribute.numbers() for attribute in job.attributes]
        # A last column of ones counts each group's rows.
        totals: list[Tensor] = [torch.zeros(())] * len(numbers)
        for rows, block in job.vectors.blocks(np.float64):
            x = np.pad(block, ((0, 0), (0, 1)), constant_values=1)
            for i, attribute in enumerate(job.attributes):
                totals[i] = totals[i] + torch.from_numpy(
                    attribute.memberships(numbers[i][rows]).T @ x
                )
        directions = mean_directions([t[:, :-1] for t in totals], [t[:, -1] for t in totals])
        projection = torch.eye(width, dtype=torch.float64) - directions.T @ directions
        return Fitted([dense(width)], [(projection, torch.zeros(width))])


METHODS = {"linear": Linear}
