"""A tutorial-style script, with a DataLoader and torch.nn: tutorial.py image|news|names [hidden_size] [seed]."""

import gzip
import os
import sys
from collections import Counter
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, random_split

PADDING_ID = 1


def read_lines(path):
    return Path(os.environ["RNNLAB_DATA"], path).read_text("utf-8").strip().split("\n")


def create_image_loaders():
    from torchvision import datasets, transforms

    class DebianFashionMNIST(datasets.FashionMNIST):
        """torchvision's data set, on Debian's files."""

        def _check_exists(self):
            return True

        def _load_data(self):
            prefix = f"/usr/share/datasets/fashion-mnist/{'train' if self.train else 't10k'}"
            paths = (Path(f"{prefix}-{name}-ubyte.gz") for name in ("images-idx3", "labels-idx1"))
            contents = (bytearray(gzip.decompress(path.read_bytes())) for path in paths)
            pixels, labels = (torch.frombuffer(content, dtype=torch.uint8) for content in contents)
            return pixels[16:].view(-1, 28, 28), labels[8:].long()

    train, test = (DebianFashionMNIST("", is_train, transforms.ToTensor()) for is_train in (True, False))
    return [DataLoader(split, 64, shuffle=True) for split in (*random_split(train, [0.9, 0.1]), test)]


def create_text_loaders(splits, batch_size):
    """Return a loader for each of `splits`, the vocabulary's size and the number of classes."""
    counts = Counter(character for text, _ in splits[0] for character in text)
    labels = sorted({label for split in splits for _, label in split})
    ids = {character: index for index, (character, _) in enumerate(counts.most_common(1998), 2)}

    def encode(text, label):
        return torch.tensor([ids.get(character, 0) for character in text]), labels.index(label)

    def collate(examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, batch_first=True, padding_value=PADDING_ID), torch.tensor(targets)

    encoded = [[encode(*example) for example in split] for split in splits]
    return (
        [DataLoader(split, batch_size, shuffle=True, collate_fn=collate) for split in encoded],
        len(ids) + 2,
        len(labels),
    )


class Model(nn.Module):
    def __init__(self, task, input_size, hidden_size, class_count):
        super().__init__()
        self.task = task
        self.input_size = input_size
        if task == "names":
            self.embedding = nn.Embedding(input_size, 64)
            self.head = nn.Linear(hidden_size, class_count)
            self.layers = nn.GRU(64, hidden_size, batch_first=True)
        else:
            self.layers = nn.RNN(input_size, hidden_size, 2, nonlinearity="relu", batch_first=True)
            hidden_layer = [nn.LayerNorm(hidden_size), nn.Linear(hidden_size, hidden_size), nn.ReLU()]
            self.head = nn.Sequential(*hidden_layer, nn.Linear(hidden_size, class_count))

    def forward(self, inputs):
        if self.task == "image":
            return self.head(self.layers(inputs.squeeze(1))[0][:, -1])
        features = self.embedding(inputs) if self.task == "names" else nn.functional.one_hot(inputs, self.input_size)
        outputs = self.layers(features.float())[0]
        mask = (inputs != PADDING_ID)[..., None]
        return self.head((outputs * mask).sum(1) / mask.sum(1))


@torch.no_grad()
def compute_accuracy(model, loader):
    return sum((model(inputs).argmax(1) == targets).sum().item() for inputs, targets in loader) / len(loader.dataset)


def main(task, hidden_size=128, seed=0):
    torch.manual_seed(int(seed))
    if task == "image":
        loaders = create_image_loaders()
        input_size = 28
        class_count = 10
    elif task == "news":
        files = (read_lines(f"toutiao/toutiao_{split}.txt") for split in ("train", "val", "test"))
        splits = [["".join(line.split()).split("_!_") for line in lines] for lines in files]
        loaders, input_size, class_count = create_text_loaders(splits, 128)
    else:
        paths = Path(os.environ["RNNLAB_DATA"]).glob("names/*.txt")
        examples = sorted({(name.lower(), path.stem) for path in paths for name in read_lines(path.absolute()) if name})
        splits = [list(split) for split in random_split(examples, [0.8, 0.1, 0.1])]
        loaders, input_size, class_count = create_text_loaders(splits, 64)
    model = Model(task, input_size, int(hidden_size), class_count)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(5):
        for inputs, targets in loaders[0]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        print(compute_accuracy(model, loaders[1]))
    print(compute_accuracy(model, loaders[2]))


if __name__ == "__main__":
    main(*sys.argv[1:])
