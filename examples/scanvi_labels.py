"""Labels cells with scANVI, which starts from scVI: python -m examples.scanvi_labels [FILE]"""

import tempfile

import numpy as np

import annfeed
from annfeed.scvi import SCANVIDataModule, SCVIDataModule
from examples import inputs
from examples.scvi_latent import scvi


def main(argv: list[str] | None = None) -> float:
    parser = inputs.parser(__doc__, epochs=4)
    parser.add_argument("--batch-key", default="donor", help="the obs column to correct for")
    parser.add_argument("--label", default="cell_type", help="the obs column to learn")
    arguments = parser.parse_args(argv)
    scvi.settings.seed = 0

    with tempfile.TemporaryDirectory() as folder:
        file = inputs.file_or(inputs.cells, arguments.file, folder)
        collection = annfeed.DatasetCollection(f"{folder}/cells.zarr").add_adatas([file])
        # Only a tenth of the cells keep their label; the others test the predictions.
        truth = collection.obs([arguments.label])[arguments.label].astype(str)
        is_hidden = np.random.default_rng(0).random(len(truth)) > 0.1
        collection.add_obs(truth.mask(is_hidden, "unknown").to_frame("some_labels"))

        data = SCVIDataModule(collection, batch_key=arguments.batch_key)
        vae = scvi.model.SCVI(registry=data.registry)
        vae.train(datamodule=data, max_epochs=arguments.epochs)

        labels = {"labels_key": "some_labels", "unlabeled_category": "unknown"}
        data = SCANVIDataModule(collection, model=vae, **labels)
        model = scvi.model.SCANVI.from_scvi_model(vae, registry=data.registry, **labels)
        model.train(datamodule=data, max_epochs=arguments.epochs)
        predicted = model.predict(dataloader=data.inference_dataloader(is_hidden))

    accuracy = float((predicted == truth[is_hidden]).mean())
    print(f"{accuracy:.1%} of the {is_hidden.sum()} hidden labels are predicted correctly")
    return accuracy


if __name__ == "__main__":
    main()
