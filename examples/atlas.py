"""From count files, one for each donor, to an embedding: python -m examples.atlas OUT [FILE...]"""

import sys
from pathlib import Path

import pandas as pd

import annfeed
from annfeed.scvi import SCVIDataModule
from examples import inputs
from examples.scvi_latent import scvi


def main(output: str, *given: str, n_genes: int = 100, epochs: int = 8) -> pd.DataFrame:
    files = given or inputs.donor_files(Path(output).parent)
    donors = {file: {"donor": Path(file).stem} for file in files}
    atlas = annfeed.DatasetCollection(output).add_adatas(files, assign=donors, min_genes=50)

    mito = atlas.var.index[atlas.var.index.str.startswith("MT-")]
    atlas.add_obs(annfeed.cell_stats(atlas, gene_sets={"mito": mito}))
    good = atlas.mask(where={"pct_mito": slice(None, 20)})
    last = [Path(files[-1]).stem]  # the donor to hold out
    train = good & atlas.mask(exclude={"donor": last})

    variable = annfeed.highly_variable_genes(atlas, n_top_genes=n_genes, mask=train)
    genes = variable.index[variable["highly_variable"]]
    sampler = annfeed.samplers.RandomSampler(64, 64, 128, mask=good, drop_last=True)
    data = SCVIDataModule(atlas, var=genes, batch_sampler=sampler, holdout=last, holdout_by="donor")
    model = scvi.model.SCVI(registry=data.registry)
    model.train(datamodule=data, max_epochs=epochs, check_val_every_n_epoch=1)

    latent = model.get_latent_representation(dataloader=data.inference_dataloader())
    atlas.add_obsm("X_scVI", latent)
    return pd.DataFrame(latent, index=pd.MultiIndex.from_frame(atlas.origin())).sort_index()


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
