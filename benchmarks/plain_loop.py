"""The peer of firth's training loop: its default networks, as PyTorch is usually written.

Each batch is padded only to its own longest text, which is kinder than one length for all.
"""

import time
from collections import Counter

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence


class Network(nn.Module):
    def __init__(self, kind, words, classes):
        super().__init__()
        self.kind, self.dropout = kind, nn.Dropout(0.5)
        self.embed = nn.Embedding(words, 100, padding_idx=0)
        nn.init.uniform_(self.embed.weight[1:], -0.05, 0.05)
        if kind == "cnn":
            self.filters = nn.ModuleList(nn.Conv1d(100, 64, w, padding=w // 2) for w in (3, 4, 5))
        else:
            self.lstm = nn.LSTM(100, 64, batch_first=True, bidirectional=True)
        self.output = nn.Linear(192 if kind == "cnn" else 128, classes)

    def forward(self, ids):
        states = nn.functional.dropout(self.embed(ids), 0.25, self.training)
        if self.kind == "cnn":
            pooled = torch.cat([f(states.mT).relu().max(2).values for f in self.filters], 1)
        else:
            pooled = self.lstm(states)[0].max(1).values
        return self.output(self.dropout(pooled))


def plain_loop(kind, train, test, epochs, device):
    """Test accuracy, and training seconds. A fifth of the rows is held out, as in firth."""
    torch.manual_seed(0)
    started, classes = time.perf_counter(), sorted(set(train[1]))
    counts = Counter(word for text in train[0] for word in text.lower().split())
    ids = {word: i for i, word in enumerate(counts, 1)}

    def rows(texts, labels):
        encoded = [torch.tensor([ids.get(w, 0) for w in text.lower().split()]) for text in texts]
        return list(zip(encoded, map(classes.index, labels), strict=True))

    def batches(rows, size, shuffle):
        def pad(batch):
            texts, labels = zip(*batch, strict=True)
            return pad_sequence(texts, True).to(device), torch.tensor(labels, device=device)

        return torch.utils.data.DataLoader(rows, size, shuffle, collate_fn=pad)

    @torch.no_grad()
    def accuracy(rows):
        network.eval()
        right = sum((network(x).argmax(1) == y).sum() for x, y in batches(rows, 256, False))
        return 100 * float(right) / len(rows)

    training, held = torch.utils.data.random_split(rows(*train), [0.8, 0.2])
    network, best = Network(kind, len(ids) + 1, len(classes)).to(device), (-1, None)
    optimizer = torch.optim.Adam(network.parameters(), 0.002)
    for _ in range(epochs):
        network.train()
        for texts, labels in batches(training, 32, True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(texts), labels).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimizer.step()
        if (score := accuracy(held)) > best[0]:
            best = score, {name: w.clone() for name, w in network.state_dict().items()}
    network.load_state_dict(best[1])
    seconds = time.perf_counter() - started
    return accuracy(rows(*test)), seconds
