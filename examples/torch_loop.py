"""`balanced_gap` in a plain torch loop, here for a small network on a table of numbers.

python examples/torch_loop.py DATA.csv OUTPUT.safetensors    (columns: label, gender, and numbers)
"""

import sys

import pandas as pd
import torch
from safetensors.torch import save_file
from torch import nn

from farm_hf import balanced_gap

data, output = sys.argv[1:]
table = pd.read_csv(data)
labels, groups = (torch.tensor(pd.factorize(table.pop(name))[0]) for name in ("label", "gender"))
x = torch.tensor(table.to_numpy(), dtype=torch.float32)

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 5))
model = nn.Sequential(encoder, nn.Linear(5, int(labels.max()) + 1))
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
for _ in range(10):
    for rows in torch.randperm(len(x)).split(128):
        z = encoder(x[rows])
        task_loss = nn.functional.cross_entropy(model[1](z), labels[rows])
        # The gap belongs to the whole batch: do not accumulate it over smaller ones.
        loss = task_loss + 2.5 * balanced_gap(z, groups[rows], labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
save_file(model.state_dict(), output)
