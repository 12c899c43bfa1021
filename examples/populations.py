"""Predicts population from genotypes, in plain torch: python -m examples.populations [FILE]"""

import tempfile

import numpy as np
import torch

import annfeed
from annfeed.samplers import RandomSampler, SequentialSampler
from examples import inputs, simulate


def train(model: torch.nn.Module, loader: annfeed.Loader, label: str, epochs: int) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(epochs):
        for batch in loader:
            scores, labels = model(batch["X"]), batch["codes"][label]
            loss = torch.nn.functional.cross_entropy(scores, labels, ignore_index=-1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


@torch.no_grad()
def accuracy_of(model: torch.nn.Module, loader: annfeed.Loader, label: str) -> float:
    hits = []
    for batch in loader:
        labels = batch["codes"][label]
        hits.append((model(batch["X"]).argmax(dim=1) == labels)[labels >= 0])  # -1: no label
    return torch.cat(hits).float().mean().item()


def main(argv: list[str] | None = None) -> float:
    parser = inputs.parser(__doc__, epochs=5)
    parser.add_argument("--label", default="super_pop", help="the obs column to predict")
    arguments = parser.parse_args(argv)
    label, rng = arguments.label, np.random.default_rng(0)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as folder:
        file = inputs.file_or(simulate.genotypes, arguments.file, folder)
        people = annfeed.DatasetCollection(f"{folder}/people.zarr").add_adatas([file], rng=rng)
        train_rows, test_rows = people.split(fractions=(0.8, 0.2))
        # Rows are wide, so windows are short. They stay int8 until a batch is due.
        training, test = (
            annfeed.Loader(
                batch_sampler=sampler, to="torch", dense=True, dtype="float32", codes=[label]
            ).use_collection(people)
            for sampler in (
                RandomSampler(32, 16, 64, mask=train_rows, rng=rng),
                SequentialSampler(32, 16, 64, mask=test_rows),
            )
        )
        model = torch.nn.Linear(training.n_var, len(training.categories[label]))
        train(model, training, label, arguments.epochs)
        accuracy = accuracy_of(model, test, label)

    print(f"Accuracy on {test_rows.sum():,} held-out people: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
