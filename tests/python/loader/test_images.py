"""Channels, crops, flips, turns and scales of images, against NumPy."""

import pickle
from itertools import islice, product

import h5py
import numpy as np
import pytest
from scipy.stats import chisquare

import annfeed
import support
from annfeed import Images
from support import make_loader

EVERYTHING = {"crop": 17, "flip": True, "turn": True}


def numbered(rows, *shape):
    """Images in which each pixel holds its own place."""
    return np.tile(
        np.arange(np.prod(shape), dtype="int32").reshape(shape), (rows, *[1] * len(shape))
    )


def steps(image, top, left, size, horizontal, vertical, turns):
    """The rule, for an image whose last two axes are its height and width."""
    image = image[..., top : top + size[0], left : left + size[1]]
    image = image[..., :: -1 if vertical else 1, :: -1 if horizontal else 1]
    return np.rot90(image, turns, axes=(-2, -1))


def draws_in(places, width):
    """Return the arguments of `steps` that made this of a numbered image. A vertical flip is a
    horizontal one and two turns."""
    top, left = divmod(places.min(), width)
    whole = np.arange(places.max() // width * width + width).reshape(-1, width)
    ways = [(top, left, places.shape, flip, 0, turns) for flip, turns in product((0, 1), range(4))]
    [found] = [way for way in ways if np.array_equal(steps(whole, *way), places)]
    return found


def load(pixels, seed=0, **arguments):
    return make_loader(seed, **arguments).add_dataset(pixels)


def images_of(loader):
    return [image for batch in loader for image in batch["X"]]


def assert_follows_numpy(pixels, expected, channels_last=False, **asked):
    """The draws depend on neither values nor channels, so numbered images show them."""
    geometry = {
        name: asked.pop(name) for name in ["crop", "center", "flip", "turn"] if name in asked
    }
    height, width = expected.shape[-2:]
    shown = load(numbered(len(pixels), height, width), images=Images(**geometry))
    images = Images(channels=asked.pop("channels", None), channels_last=channels_last, **geometry)
    stored = np.ascontiguousarray(np.moveaxis(pixels, 1, -1)) if channels_last else pixels
    seen = 0
    for batch, places in zip(load(stored, images=images, **asked), shown, strict=True):
        given = np.moveaxis(batch["X"], -1, 1) if channels_last else batch["X"]
        for image, row, place in zip(given, batch["index"], places["X"], strict=True):
            np.testing.assert_array_equal(
                image, steps(expected[row], *draws_in(place, width)), strict=True
            )
            seen += 1
    assert seen == len(pixels)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_the_pixels_are_only_moved(dtype, channels_last):
    pixels = np.random.default_rng(0).integers(0, 200, (24, 3, 19, 22)).astype(dtype)
    assert_follows_numpy(pixels, pixels, channels_last, **EVERYTHING)
    assert_follows_numpy(pixels, pixels[:, [2, 0, 0]], channels_last, channels=[2, 0, 0])
    assert_follows_numpy(
        pixels, pixels[:, 1:2], channels_last, channels=[1], crop=(3, 22), flip=True
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(3, 35, 37), (3, 2, 18, 19)])
def test_each_channel_has_its_own_scale(shape, channels_last):
    pixels = np.random.default_rng(0).integers(0, 200, (12, *shape)).astype("uint8")
    mean, std = np.array([[100, 7, 50], [4, 0.5, 16]], "float32")
    by_channel = (slice(None), *[None] * (len(shape) - 1))
    expected = (pixels[:, [1, 2, 0]] - mean[by_channel]) / std[by_channel]
    asked = {"channels_last": channels_last, "channels": [1, 2, 0], "scale": (mean, std)}
    assert_follows_numpy(pixels, expected, **asked)
    limited = expected.clip(-9, 9).astype("float16")
    assert_follows_numpy(pixels, limited, **asked, **EVERYTHING, clip=9, dtype="float16")


def test_scale_alone_goes_by_channel_and_rows_are_normalised_whole():
    pixels = np.random.default_rng(0).random((10, 2, 5, 6))
    logs = np.log1p(pixels * 50 / pixels.sum((1, 2, 3), keepdims=True))
    for batch in load(pixels, normalize_total=50, log1p=True, scale=([1, 2], 3)):
        expected = (logs - np.array([1, 2])[:, None, None]) / 3
        np.testing.assert_allclose(batch["X"], expected[batch["index"]], atol=1e-12)


def test_scales_may_have_the_axes_that_numpy_keeps():
    pixels = numbered(3, 2, 4, 5)
    mean = pixels.mean((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(
        images_of(load(pixels, scale=(mean, mean[0]))), pixels / mean - 1, 0, 1e-6
    )


def test_real_cells(real_data):
    path, name = real_data / "images/scportrait_layout_crops.h5ad", "obsm/single_cell_images"
    with h5py.File(path) as file:
        stains = file[name][:40, 2:].astype("float32")
    mean, std = stains.mean((0, 2, 3)), stains.std((0, 2, 3))
    expected = (stains - mean[:, None, None]) / std[:, None, None]
    geometry = {"crop": 96, "flip": True, "turn": True}
    images = Images(channels=[2, 3, 4], **geometry)
    loader = make_loader(mask=slice(0, 40), images=images, scale=(mean, std))
    shown = images_of(load(numbered(200, 128, 128), mask=slice(0, 40), images=Images(**geometry)))
    rows = [
        pair
        for batch in loader.add_paths(path, x=name)
        for pair in zip(batch["index"], batch["X"], strict=True)
    ]
    for (row, image), places in zip(rows, shown, strict=True):
        np.testing.assert_allclose(image, steps(expected[row], *draws_in(places, 128)), atol=1e-5)


def corner(images):
    """Return a number that tells the crop of a numbered 4 x 5 image, and which way it lies."""
    return (images[..., :2, :2] * [[20**3, 20**2], [20, 1]]).sum((-2, -1))


def corners(rows, **asked):
    loader = load(numbered(rows, 4, 5), batch_size=512, chunk_size=512, images=Images(**asked))
    return np.concatenate([corner(batch["X"]) for batch in loader])


def are_uniform(outcomes, possible):
    found, counts = np.unique(outcomes, return_counts=True)
    return found.tolist() == sorted(possible) and chisquare(counts).pvalue > 1e-3


def outcomes(size, starts, horizontal, vertical, turns):
    ways = product(starts, horizontal, vertical, turns)
    image = numbered(1, 4, 5)[0]
    return {int(corner(steps(image, *start, size, *way))) for start, *way in ways}


STARTS = list(product(range(3), range(4)))


@pytest.mark.parametrize(
    ("asked", "possible"),
    [
        ({"crop": 2, "flip": True, "turn": True}, ((2, 2), STARTS, (0, 1), (0, 1), range(4))),
        ({"crop": 2, "center": True, "turn": True}, ((2, 2), [(1, 1)], [0], [0], range(4))),
        ({"flip": True}, ((4, 5), [(0, 0)], (0, 1), (0, 1), [0])),
        ({"flip": "horizontal"}, ((4, 5), [(0, 0)], (0, 1), [0], [0])),
        ({"flip": "vertical", "crop": (4, 3)}, ((4, 3), STARTS[:3], [0], (0, 1), [0])),
    ],
)
def test_every_outcome_is_equally_likely(asked, possible):
    drawn, possible = corners(40_000, **asked), outcomes(*possible)
    assert are_uniform(drawn, possible)
    # The check sees an outcome that is half as common as it should be.
    assert not are_uniform(drawn[(drawn != drawn[0]) | (np.arange(len(drawn)) % 2 > 0)], possible)


def test_neighbours_and_epochs_draw_apart():
    loader = load(numbered(8000, 1, 2), batch_size=64, shuffle=False, images=Images(flip=True))
    first, second = (np.array(images_of(loader))[:, 0, 0] for _ in range(2))
    assert are_uniform(2 * first + second, range(4))
    assert are_uniform(2 * first[::2] + first[1::2], range(4))


def test_threads_pickling_and_resuming_change_no_draw():
    def make(**arguments):
        return load(numbered(60, 2, 19, 22), images=Images(**EVERYTHING), **arguments)

    whole = images_of(make(threads=1))
    np.testing.assert_array_equal(images_of(pickle.loads(pickle.dumps(make(threads=3)))), whole)
    loader, resumed = make(), make(seed=1)
    batches = iter(loader)
    first = images_of(islice(batches, 3))
    resumed.load_state_dict(loader.state_dict())
    np.testing.assert_array_equal(first + images_of(resumed), whole)


def test_two_arrays_move_together_also_on_a_gpu(gpu):
    adata, images = support.make_adata(20), Images(**EVERYTHING)
    adata.obsm["stains"], adata.obsm["masks"] = numbered(20, 2, 19, 22), numbered(20, 19, 22)
    arrays = {name: {"images": images} for name in ["obsm/stains", "obsm/masks"]}
    expected = list(make_loader(arrays=arrays).add_adata(adata))
    sent = list(make_loader(arrays=arrays, to="torch", preload_to_gpu=True).add_adata(adata))
    gpu.loop.event().synchronize()
    for batch, on_host in zip(sent, expected, strict=True):
        np.testing.assert_array_equal(batch["obsm"]["stains"][:, 0], on_host["obsm"]["masks"])


@pytest.mark.parametrize(
    ("shape", "asked", "message"),
    [
        ((2, 4, 5), {"channels": [2]}, "no channel 2; its images have 2, .* first axis"),
        ((2, 4, 5), {"channels": [-1]}, "no channel -1"),
        ((2, 4, 5), {"crop": 5}, "a crop of 5 x 5 does not fit in its images of 4 x 5"),
        ((2, 4, 5), {"turn": True}, "would change the shape of 4 x 5"),
        ((4, 5), {"channels": [0]}, "no axis of channels"),
        ((5,), {}, "no height and width"),
    ],
)
def test_steps_that_do_not_fit_are_refused(shape, asked, message):
    with pytest.raises(ValueError, match=f"dataset 0: .*{message}"):
        iter(load(numbered(3, *shape), images=Images(**asked)))


def test_bad_arguments_are_refused():
    for asked in (
        {"channels": []},
        {"channels": 1},
        {"channels": ["DAPI"]},
        {"turn": 2},
        {"crop": 0.5},
    ):
        with pytest.raises(TypeError, match=f"{next(iter(asked))} must"):
            Images(**asked)
    for asked in {"crop": 0}, {"flip": "x"}, {"center": True}:
        with pytest.raises(ValueError, match=next(iter(asked))):
            Images(**asked)
    with pytest.raises(TypeError, match=r"images must be an annfeed\.Images"):
        annfeed.Loader(images={"flip": True})
    with pytest.raises(ValueError, match="batches have 1 channels"):
        iter(load(numbered(3, 2, 4, 5), images=Images(channels=[1]), scale=([0, 0], [1, 1])))
    with pytest.raises(ValueError, match=r"batches have 4 channels.*channels_last"):
        iter(load(numbered(3, 4, 5, 2), scale=([0, 0], [1, 1])))
    with pytest.raises(ValueError, match="row 0 has a value that is too large for float16"):
        list(load(numbered(1, 2, 4, 5), scale=(0, 1e-9), dtype="float16"))
