"""The paper's GRU in plain PyTorch, with a sample per decision. Batches are collated before timing."""

import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

data = {name: torch.from_numpy(array) for name, array in np.load(sys.argv[1]).items()}
empty = torch.zeros(1, data["events"].shape[1])
histories = [data["events"][a:b] if b > a else empty for a, b in zip(data["start"], data["end"], strict=True)]
batches = [
    (
        pad_sequence([histories[row] for row in rows], batch_first=True),
        torch.tensor([len(histories[row]) for row in rows]),
        data["static"][rows],
        data["chosen"][rows].float(),
    )
    for rows in torch.randperm(len(histories), generator=torch.Generator().manual_seed(0)).split(64)
]


def epoch_seconds(packed):
    gru = nn.GRU(data["events"].shape[1], 256, batch_first=True)
    static_layer, output = nn.Linear(data["static"].shape[1], 128), nn.Linear(384, data["chosen"].shape[1])
    optimiser = torch.optim.Adam(nn.ModuleList([gru, static_layer, output]).parameters())
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for events, lengths, static, chosen in batches:
            if packed:
                steps = pack_padded_sequence(events, lengths, batch_first=True, enforce_sorted=False)
                state = gru(steps)[1][0]
            else:
                state = gru(events)[0][torch.arange(len(lengths)), lengths - 1]
            logits = output(torch.cat([state, static_layer(static).tanh()], dim=1))
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, chosen).backward()
            optimiser.step()
        times.append(time.perf_counter() - start)
    return times[1:]


name = f"PyTorch {torch.__version__}"
print(json.dumps({f"{name}, padded": epoch_seconds(False), f"{name}, packed": epoch_seconds(True)}))
