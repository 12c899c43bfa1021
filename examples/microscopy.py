"""Trains an autoencoder on single-cell images: python -m examples.microscopy [FILE]"""

import tempfile

import numpy as np
import torch
from torch import nn

import annfeed
from examples import inputs, simulate


def autoencoder(channels: int) -> nn.Module:
    """Describes each square of 8 by 8 pixels with 16 numbers."""
    return nn.Sequential(
        nn.Conv2d(channels, 32, kernel_size=4, stride=4),
        nn.GELU(),
        nn.Conv2d(32, 16, kernel_size=2, stride=2),
        nn.ConvTranspose2d(16, 32, kernel_size=2, stride=2),
        nn.GELU(),
        nn.ConvTranspose2d(32, channels, kernel_size=4, stride=4),
    )


def train_epoch(
    model: nn.Module, optimizer: torch.optim.Optimizer, loader: annfeed.Loader
) -> float:
    """Return the error as a share of the images' variance: 1 is no better than a flat image."""
    error = variance = 0.0
    for batch in loader:
        images = batch["X"]  # cells, channels, height, width
        loss = nn.functional.mse_loss(model(images), images)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        error += loss.item()
        variance += images.var().item()
    return error / variance


def main(argv: list[str] | None = None) -> list[float]:
    parser = inputs.parser(__doc__, epochs=5)
    parser.add_argument("--x", default="obsm/single_cell_images", help="where the images are")
    arguments = parser.parse_args(argv)
    torch.manual_seed(0)

    # An image is a large read by itself, so chunks of one row shuffle the file where it lies.
    loader = annfeed.Loader(
        chunk_size=1,
        preload_nchunks=64,
        batch_size=16,
        shuffle=True,
        rng=np.random.default_rng(0),
        to="torch",
        dtype="float32",
    )
    with tempfile.TemporaryDirectory() as folder:
        file = inputs.file_or(simulate.images, arguments.file, folder)
        loader.add_paths(file, x=arguments.x, obs=[])
        model = autoencoder(channels=loader.n_var)
        optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
        errors = []
        for epoch in range(1, arguments.epochs + 1):
            errors.append(train_epoch(model, optimizer, loader))
            print(f"Epoch {epoch}: {errors[-1]:.1%} of the variance is unexplained")
    return errors


if __name__ == "__main__":
    main()
