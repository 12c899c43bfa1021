"""Predicts what a drug does to a cell line that never had it: python -m examples.perturbations

The generated screen has counts, and the obs columns cell_line and drug.
"""

import tempfile

import numpy as np
import torch

import annfeed
from annfeed.samplers import SetSampler
from annfeed.types import LoaderOutput
from examples import inputs

COLUMNS = ["cell_line", "drug"]
SET_SIZE = 32
Batch = LoaderOutput[torch.Tensor]


class SetModel(torch.nn.Module):
    """Moves a set of controls by a drug's effect, which may depend on that set's mean."""

    def __init__(self, genes: int, drugs: int) -> None:
        super().__init__()
        self.effects = torch.nn.Embedding(drugs, 2 * genes)
        torch.nn.init.zeros_(self.effects.weight)

    def forward(self, controls: torch.Tensor, drugs: torch.Tensor) -> torch.Tensor:
        shift, gain = self.effects(drugs)[:, None].chunk(2, dim=-1)
        context = controls.mean(dim=1, keepdim=True)
        return controls + shift + gain * (context - context.mean(dim=-1, keepdim=True))


def sets_of(batch: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The treated cells and their controls, each as (sets, cells, genes), and each set's drug."""
    shape = -1, SET_SIZE, batch["X"].shape[1]
    drugs = batch["codes"]["drug"][::SET_SIZE]
    return batch["X"].view(shape), batch["control"]["X"].view(shape), drugs


def error_of_means(predicted: torch.Tensor, treated: torch.Tensor) -> torch.Tensor:
    """Sequencing destroys a cell, so a control is no earlier state of it: sets are compared."""
    return (predicted.mean(dim=1) - treated.mean(dim=1)).square().mean()


def train(model: SetModel, loader: annfeed.Loader, epochs: int) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(epochs):
        for batch in loader:
            treated, controls, drugs = sets_of(batch)
            optimizer.zero_grad()
            error_of_means(model(controls, drugs), treated).backward()
            optimizer.step()


@torch.no_grad()
def errors_on(model: SetModel, loader: annfeed.Loader) -> tuple[float, float]:
    """Of the model, and of the controls' mean."""
    treated, controls, drugs = map(torch.cat, zip(*map(sets_of, loader), strict=True))
    predicted = model(controls, drugs)
    return error_of_means(predicted, treated).item(), error_of_means(controls, treated).item()


def main(argv: list[str] | None = None) -> tuple[float, float]:
    parser = inputs.parser(__doc__, epochs=10)
    parser.add_argument("--control", default="DMSO", help="the drug of the control cells")
    parser.add_argument("--holdout", nargs=2, default=["line0", "drug1"], metavar=("LINE", "DRUG"))
    arguments = parser.parse_args(argv)
    control, rng = {"drug": arguments.control}, np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as folder:
        file = inputs.file_or(inputs.screen, arguments.file, folder)
        screen = annfeed.DatasetCollection(f"{folder}/screen.zarr")
        screen.add_adatas([file], groupby=COLUMNS, rng=rng)
        masks = screen.split(holdout={tuple(COLUMNS): [arguments.holdout]}, shared=control)
        training, test = (
            annfeed.Loader(
                batch_sampler=SetSampler(
                    screen.obs(COLUMNS),
                    by=COLUMNS,
                    set_size=SET_SIZE,
                    sets_per_batch=8,
                    control=control,
                    match=["cell_line"],
                    mask=mask,
                    rng=rng,
                ),
                to="torch",
                dense=True,
                normalize_total=1000,
                log1p=True,
                codes=["drug"],
            ).use_collection(screen)
            for mask in masks
        )
        model = SetModel(training.n_var, len(training.categories["drug"]))
        train(model, training, arguments.epochs)
        error, baseline = errors_on(model, test)

    line, drug = arguments.holdout
    print(f"Error on {drug} in {line}: {error:.3f}; the controls' mean has {baseline:.3f}")
    return error, baseline


if __name__ == "__main__":
    main()
