"""Trains totalVI on genes and proteins from an h5mu: python -m examples.totalvi_proteins [FILE]"""

import tempfile

import pandas as pd

import annfeed
from annfeed.scvi import TOTALVIDataModule
from examples import inputs
from examples.scvi_latent import scvi


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = inputs.parser(__doc__, epochs=8, formats="h5mu")
    parser.add_argument("--batch-key", default="donor", help="the obs column to correct for")
    parser.add_argument("--proteins", default="mod/prot/X", help="the matrix of protein counts")
    arguments = parser.parse_args(argv)
    scvi.settings.seed = 0

    with tempfile.TemporaryDirectory() as folder:
        file = arguments.file or inputs.cite_seq_file(folder)
        collection = annfeed.DatasetCollection(f"{folder}/cells.zarr").add_adatas([file])
        data = TOTALVIDataModule(
            collection, proteins=arguments.proteins, batch_key=arguments.batch_key, holdout=0.1
        )
        # totalVI is made from an AnnData. A few cells of each batch stand for all of them.
        model = scvi.model.TOTALVI(data.sample(), n_hidden=64)
        data.train(model, max_epochs=arguments.epochs)

        latent = model.get_latent_representation(dataloader=data.inference_dataloader())
        embedding = pd.DataFrame(latent, index=collection.obs([arguments.batch_key]).index)

    print(embedding.head().round(2))
    return embedding


if __name__ == "__main__":
    main()
