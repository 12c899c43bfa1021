"""Trains a cell-type classifier with Lightning: python -m examples.cell_types [FILE]"""

import tempfile
from typing import Any

import lightning
import torch

import annfeed
from annfeed.lightning import DataModule
from examples import inputs


class Classifier(lightning.LightningModule):
    def __init__(self, genes: int, classes: int, label: str) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(genes, classes)
        self.label = label

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        scores, labels = self.linear(batch["X"]), batch["codes"][self.label]
        return torch.nn.functional.cross_entropy(scores, labels, ignore_index=-1)  # -1: no label

    def validation_step(self, batch: dict[str, Any]) -> None:
        labels = batch["codes"][self.label]
        hits = (self.linear(batch["X"]).argmax(dim=1) == labels)[labels >= 0]
        if len(hits):
            self.log("accuracy", hits.float().mean(), batch_size=len(hits), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=2e-3)


def main(argv: list[str] | None = None) -> float:
    parser = inputs.parser(__doc__, epochs=4)
    parser.add_argument("--label", default="cell_type", help="the obs column to predict")
    parser.add_argument("--holdout-by", help="an obs column whose groups are held out whole")
    arguments = parser.parse_args(argv)
    lightning.seed_everything(0)

    with tempfile.TemporaryDirectory() as folder:
        # Files are often sorted by donor or type, so shuffle them once. Keep the result if you can.
        file = inputs.file_or(inputs.cells, arguments.file, folder)
        collection = annfeed.DatasetCollection(f"{folder}/cells.zarr").add_adatas([file])
        data = DataModule(
            collection,
            holdout=0.2,
            holdout_by=arguments.holdout_by,
            batch_size=128,
            dense=True,
            normalize_total=1e4,
            log1p=True,
            dtype="float32",
            codes=[arguments.label],
        )
        model = Classifier(data.n_var, len(data.categories[arguments.label]), arguments.label)
        trainer = lightning.Trainer(
            max_epochs=arguments.epochs, devices=1, logger=False, enable_checkpointing=False
        )
        trainer.fit(model, data)

    accuracy = float(trainer.callback_metrics["accuracy"])
    print(f"Accuracy on {data.val_mask.sum():,} held-out cells: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
