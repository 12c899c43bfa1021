"""Hugging Face's Trainer, fed by loaders."""

import json
from pathlib import Path
from typing import Any

import numpy as np

try:
    import transformers
    from accelerate.utils import broadcast_object_list, gather_object
    from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint
except ImportError as error:
    raise ImportError(
        f"annfeed.transformers needs transformers: pip install 'annfeed[transformers]' ({error})"
    ) from error

from annfeed._datamodules import even_steps, set_parts, shares
from annfeed._datamodules.even_steps import EvaluationSteps, Filler, Steps
from annfeed._datamodules.model_inputs import ModelInputs
from annfeed._datamodules.turns import Turns
from annfeed._private_apis import frameworks
from annfeed.abc import Sampler
from annfeed.loader import Loader
from annfeed.samplers import SetSampler
from annfeed.samplers._distributed import planned_part
from annfeed.samplers._position import Ranks

__all__ = ["Trainer"]

_POSITION_FILE = "annfeed_position.json"
_OR_BEGIN_AGAIN = "or give ignore_data_skip=True to begin an epoch anew"


class Trainer(frameworks.TransformersStart, transformers.Trainer):  # type: ignore[misc]
    """Hugging Face's `transformers.Trainer`, whose datasets may be loaders with `to="torch"`.

    Its arguments and methods are those of `transformers.Trainer`.
    :doc:`The guide </docs/guides/transformers>` says how it trains, predicts and resumes.

    Example:
        >>> loader = annfeed.Loader(shuffle=True, tokens=tokens, to="torch").add_paths("atlas.zarr")
        >>> Trainer(model, arguments, train_dataset=loader).train()
    """

    _steps: Steps | None = None
    _checkpoint: str | None = None

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train, as in transformers."""
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)
        self._checkpoint = None if self.args.ignore_data_skip else checkpoint or None
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Any:
        """Return this rank's batches. All ranks must call this together."""
        loader: Any = self.train_dataset
        self._steps = self._start = None
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        sampler = self._training_sampler(loader)
        planned = planned_part(sampler)
        drops_last = self.args.dataloader_drop_last or bool(planned and planned._drop_last)
        if planned:
            planned._drop_last = drops_last
        whole, ranks = self._undivided(loader, sampler), self._ranks()._replace(equal=drops_last)
        share = shares.for_training(
            loader, sampler, ranks, lambda state: broadcast_object_list([state])[0]
        )
        if not (steps := max(gather_object([len(share)]))):
            raise ValueError("the training rows do not fill a batch: lower the batch size")
        drawn = planned._num_samples * ranks.total if planned else 0
        rows = drawn or int(shares.selected(loader, sampler.mask).sum())
        self._steps = Steps(share, whole, steps, rows, self._model_inputs())
        if self._checkpoint is not None:
            self._resume(share, Path(self._checkpoint, _POSITION_FILE))
        return self._steps

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Go on from the checkpoint's position, without reading the batches before it."""
        if not isinstance(dataloader, Steps):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.skip(num_batches)
        return dataloader

    def training_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Take a step, as in transformers. A rank that has run out of rows adds no gradient."""
        if not isinstance(inputs, Filler):
            return super().training_step(model, inputs, *args, **kwargs)
        with model.register_forward_hook(even_steps.without_gradient):
            return super().training_step(model, inputs, *args, **kwargs)

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        """Save the model; a checkpoint also gets the position in the training data."""
        super().save_model(output_dir, *args, **kwargs)
        folder = Path(output_dir or "")
        is_checkpoint = folder.name == f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
        if self._steps is not None and is_checkpoint and self.args.should_save:
            saved = {
                "settings": self._step_settings(),
                "next_step": self._steps.next_step(),
                "loader": self._steps.share.state_dict(),
            }
            (folder / _POSITION_FILE).write_text(json.dumps(saved))

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Return this rank's batches of a dataset, or of the one with that name."""
        named: Any = self.eval_dataset
        if isinstance(eval_dataset, str):
            loader = named[eval_dataset]
        else:
            loader = named if eval_dataset is None else eval_dataset
        if isinstance(loader, Loader):
            return self._evaluation_steps(loader)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Return this rank's batches for `predict`."""
        if isinstance(test_dataset, Loader):
            return self._evaluation_steps(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _ranks(self) -> Ranks:
        if self.get_tp_size() * self.get_cp_size() * self.get_sp_size() > 1:
            raise ValueError(
                "a loader gives each rank other rows, so it cannot feed tensor, context or "
                "sequence parallelism: use data parallelism, such as DDP or FSDP"
            )
        return Ranks(self.args.process_index, self.args.world_size)

    def _data_seed(self) -> int:
        return int(self.args.seed if self.args.data_seed is None else self.args.data_seed)

    def _model_inputs(self) -> ModelInputs:
        accepted = frameworks.transformers_arguments(self)
        is_default = self.data_collator is transformers.default_data_collator
        return ModelInputs(
            accepted if self.args.remove_unused_columns else None,
            None if is_default else self.data_collator,
            (self._data_seed(), self.args.process_index),
        )

    def _undivided(self, loader: Loader, sampler: Sampler) -> Loader:
        """Return a loader of all ranks' batches, whose every pass is the same."""
        if loader._engine.destination.to != "torch":
            raise ValueError("the Trainer takes tensors: give the loader to='torch'")
        whole = shares.for_training(loader, sampler, Ranks(), lambda state: state)
        whole.set_epoch(0)
        return whole

    def _training_sampler(self, loader: Loader) -> Sampler:
        sampler, size = shares.undivided(loader), self.args.per_device_train_batch_size
        if sampler.batch_size not in (None, 1, size):
            raise ValueError(
                f"the loader has batches of {sampler.batch_size} rows, but "
                f"per_device_train_batch_size is {size}: make them equal, or give the loader none"
            )
        if sampler.batch_size is not None:
            shares.resize(sampler, frameworks.transformers_batch_size(self))
        planned = planned_part(sampler)
        if not (planned._seeded if planned else sampler.rng):
            sampler.rng = np.random.default_rng(self._data_seed())
        return sampler

    def _evaluation_steps(self, loader: Loader) -> EvaluationSteps:
        given, size, ranks = shares.undivided(loader), self.args.eval_batch_size, self._ranks()
        rows = shares.selected(loader, given.mask)
        given.rng = np.random.default_rng(0)  # the same on all ranks, and in every evaluation
        if isinstance(given, SetSampler):
            shares.resize(given, size)
            sampler: Sampler = set_parts.fixed(given, rows, Ranks())
            own: Sampler = set_parts.fixed(given, rows, ranks)
        else:
            # In turns, so that gathering each step's results puts them in order.
            sampler = shares.in_order(given, rows, size) if planned_part(given) else given
            own = Turns(sampler, ranks, None)
        whole, share = self._undivided(loader, sampler), shares.with_sampler(loader, own)
        count = -(-len(whole) // ranks.total)
        steps = Steps(share, whole, count, int(rows.sum()), self._model_inputs())
        return EvaluationSteps(steps, self)

    def _step_settings(self) -> dict[str, int]:
        return {
            "world_size": self.args.world_size,
            "gradient_accumulation_steps": self.args.gradient_accumulation_steps,
        }

    def _resume(self, share: Loader, file: Path) -> None:
        if not file.is_file():
            raise ValueError(
                f"{file.parent} has no position of a loader: resume from a checkpoint of "
                f"annfeed's Trainer, {_OR_BEGIN_AGAIN}"
            )
        saved = json.loads(file.read_text())
        if saved["settings"] != self._step_settings():
            raise ValueError(
                f"{file.parent} was saved with {saved['settings']}, and this run has "
                f"{self._step_settings()}: go back to those, {_OR_BEGIN_AGAIN}"
            )
        try:
            share.load_state_dict(saved["loader"])
        except ValueError as error:
            raise ValueError(f"{file}: {error}. Go back to those, {_OR_BEGIN_AGAIN}") from error
        # The trainer's own count of steps is off after a run that began an epoch anew.
        self._start = tuple(saved["next_step"])
