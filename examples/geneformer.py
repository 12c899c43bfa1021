"""Pretrains a tiny Geneformer: python -m examples.geneformer [FILE] FOLDER

On two ranks: torchrun --nproc-per-node 2 -m examples.geneformer [FILE] FOLDER
FOLDER gets the collection and the checkpoints, and a second run goes on from the last of them.
"""

from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from transformers import BertConfig, BertForMaskedLM, TrainingArguments, default_data_collator
from transformers.trainer_utils import get_last_checkpoint, set_seed

import annfeed
from annfeed.tokens import Ranked
from annfeed.transformers import Trainer
from examples import inputs

SPECIAL = PAD, MASK, CLS, EOS = range(4)
LENGTH = 32


def hide_genes(rows: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    """The model learns to name hidden genes."""
    batch = default_data_collator(rows)
    ids = batch["input_ids"]
    hidden = (ids >= len(SPECIAL)) & (torch.rand(ids.shape) < 0.15)
    return batch | {"input_ids": ids.masked_fill(hidden, MASK), "labels": ids.where(hidden, -100)}


def make_trainer(cells: annfeed.DatasetCollection, folder: Path, epochs: int) -> Trainer:
    train, val = cells.split(fractions=(0.9, 0.1), rng=np.random.default_rng(0))
    genes = annfeed.gene_stats(cells, mask=train, normalize_total=1e4, median_nonzero=True)
    medians = genes["median_nonzero"].dropna()
    vocabulary = {gene: number for number, gene in enumerate(medians.index, start=len(SPECIAL))}
    tokens = Ranked(vocabulary, length=LENGTH, divide_by=medians, first=[CLS], last=[EOS], pad=PAD)

    def loader(mask: np.ndarray) -> annfeed.Loader:
        options = {"shuffle": True, "mask": mask, "tokens": tokens, "to": "torch"}
        return annfeed.Loader(**options).use_collection(cells, obs=[])

    set_seed(0)
    config = BertConfig(
        vocab_size=len(SPECIAL) + len(vocabulary),
        max_position_embeddings=LENGTH,
        pad_token_id=PAD,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=epochs,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=64,
        gradient_accumulation_steps=2,
        learning_rate=5e-3,
        save_steps=20,
        use_cpu=not torch.cuda.is_available(),
    )
    return Trainer(
        BertForMaskedLM(config),
        arguments,
        data_collator=hide_genes,
        train_dataset=loader(train),
        eval_dataset=loader(val),
    )


def main(argv: list[str] | None = None) -> float:
    parser = inputs.parser(__doc__, epochs=4)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args(argv)
    folder = arguments.folder

    with PartialState(cpu=not torch.cuda.is_available()).main_process_first():
        folder.mkdir(exist_ok=True)
        cells = annfeed.DatasetCollection(folder / "cells.zarr")
        if cells.is_empty:
            cells.add_adatas([arguments.file or inputs.cells()])
    trainer = make_trainer(cells, folder, arguments.epochs)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
    loss = trainer.evaluate()["eval_loss"]
    print(f"Loss on held-out cells: {loss:.2f}")
    return loss


if __name__ == "__main__":
    main()
