"""Trains scVI from a collection and embeds every cell: python -m examples.scvi_latent [FILE]"""

import tempfile
from pathlib import Path

import pandas as pd
import torch

import annfeed
from annfeed.scvi import SCVIDataModule
from examples import inputs

# scvi-tools imports Pyro, which in 1.9.2 looks up, but never calls, a name that torch 2.16 lacks.
vars(torch.jit).setdefault("script", torch.jit.script_if_tracing)
import scvi  # noqa: E402


def main(argv: list[str] | None = None) -> tuple[list[float], pd.DataFrame]:
    parser = inputs.parser(__doc__, epochs=8)
    parser.add_argument("--batch-key", default="donor", help="the obs column to correct for")
    parser.add_argument("--genes", type=Path, help="a text file of the genes to use; default: all")
    arguments = parser.parse_args(argv)
    genes = arguments.genes.read_text().split() if arguments.genes else None
    scvi.settings.seed = 0

    with tempfile.TemporaryDirectory() as folder:
        file = inputs.file_or(inputs.cells, arguments.file, folder)
        collection = annfeed.DatasetCollection(f"{folder}/cells.zarr").add_adatas([file])
        data = SCVIDataModule(collection, batch_key=arguments.batch_key, var=genes, holdout=0.1)
        model = scvi.model.SCVI(registry=data.registry)
        model.train(datamodule=data, max_epochs=arguments.epochs, check_val_every_n_epoch=1)

        # The embedding is in the collection's order, like its obs.
        latent = model.get_latent_representation(dataloader=data.inference_dataloader())
        embedding = pd.DataFrame(latent, index=collection.obs([arguments.batch_key]).index)

    losses = model.history["reconstruction_loss_validation"].iloc[:, 0].astype(float).tolist()
    print(f"Reconstruction loss on held-out cells: {losses[0]:.1f} at first, now {losses[-1]:.1f}")
    print(embedding.head().round(2))
    return losses, embedding


if __name__ == "__main__":
    main()
