"""The tutorials run, print what they show, and reach a good result.

A `text` block after a block of code is its output, and the images that follow are its plots.
`make tutorials` sets REWRITE_TUTORIALS, with which these tests write both anew.
"""

import contextlib
import io
import os
import re
import runpy
import shlex
from itertools import pairwise
from unittest import mock

import pytest

import manual
import program
import support

TUTORIALS = manual.ROOT / "docs" / "tutorials"
REWRITE = bool(os.environ.get("REWRITE_TUTORIALS"))
_TRAINS = re.compile(r"\.backward\(\)|\.train\(\)")
_NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?)(?!\w)")


def agrees_after_training(shown, printed):
    """Training rounds otherwise on each processor: a number may be off by 5% and 3 last digits."""
    ours, theirs = (_NUMBER.split(" ".join(text.split())) for text in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        abs(float(a) - float(b)) <= 0.05 * abs(float(a)) + 3 / 10 ** len(a.partition(".")[2])
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def run_shell(code):
    for line in code.splitlines():
        match [os.path.expanduser(word) for word in shlex.split(line)]:
            case ["annfeed", *arguments]:
                print(program.run(*arguments).stdout, end="")
            case ["python", script, *arguments]:
                runpy.run_path(str(manual.ROOT / script))["main"](arguments)
            case ["cd", folder]:
                os.chdir(folder)
            case _:
                pytest.fail(f"there is no way to run {line!r}")


def run(block, names):
    """Return what it prints, without spaces at the ends of lines, and with a plain home folder."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if block.kind == "sh":
            run_shell(block.code)
        else:
            assert block.kind == "python", f"the block at line {block.line} follows no code"
            exec(compile("\n" * block.line + block.code, block.page, "exec"), names)
    return re.sub(r" +\n", "\n", output.getvalue()).replace(os.environ["HOME"], "/home/you")


def steps_of(page):
    """Each block of code, with the block that shows its output or None."""
    blocks = manual.blocks(page)
    return [
        (block, after if after and after.kind == "text" else None)
        for block, after in pairwise([*blocks, None])
        if block.kind != "text"
    ]


def end_of(block):
    """The number of its closing fence's line."""
    return block.line + block.code.count("\n") + 1


def rewrite_outputs(page, outputs):
    lines = page.read_text().splitlines(keepends=True)
    for (block, shown), printed in reversed([*zip(steps_of(page), outputs, strict=True)]):
        fenced = [f"\n```text\n{printed}```\n"] if printed else []
        lines[end_of(block) : end_of(shown or block)] = fenced
    page.write_text("".join(lines))


def check_outputs(page, outputs):
    has_trained = False
    for (block, shown), printed in zip(steps_of(page), outputs, strict=True):
        has_trained |= bool(_TRAINS.search(block.code))
        expected = shown.code if shown else ""
        if not (has_trained and agrees_after_training(expected, printed)):
            assert printed == expected, f"{page.name}:{block.line}: `make tutorials` rewrites it"


def save_small(figure, file):
    from PIL import Image

    figure.savefig(file)
    picture = Image.open(file).convert("RGB")
    picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(file, optimize=True)


@pytest.fixture(scope="module")
def follow(torch, tmp_path_factory):
    """Follows a page as a reader who has the data would, and returns the names that it defines."""
    plt = pytest.importorskip("matplotlib.pyplot", reason="needs matplotlib")
    plt.switch_backend("agg")
    home = tmp_path_factory.mktemp("home").resolve()
    at_home = mock.patch.dict(os.environ, HOME=str(home))
    get_the_data = manual.blocks(TUTORIALS / "first-model.md")[0]

    def follow(name):
        page, names, figures = TUTORIALS / name, {"__name__": "__main__"}, []

        def show():
            figures.append(plt.gcf())
            plt.close()

        with mock.patch.object(plt, "show", show), at_home, contextlib.chdir(folder):
            blocks = [block for block, _ in steps_of(page)]
            outputs = ["" if block == get_the_data else run(block, names) for block in blocks]
        images = [link for link in manual.links(page) if link.endswith(".png")]
        assert len(figures) == len(images)
        if REWRITE:
            rewrite_outputs(page, outputs)
            for figure, image in zip(figures, images, strict=True):
                save_small(figure, TUTORIALS / image)
        else:
            check_outputs(page, outputs)
        return names

    with at_home, contextlib.chdir(home):
        assert not run(get_the_data, {})
        folder = os.getcwd()
    return follow


def test_the_first_model_labels_held_out_donors_and_the_new_sample(follow):
    names = follow("first-model.md")
    assert names["held_out"]["correct"].mean() > 0.85
    # The sample has no labels, but its B cells are those with the most of a marker.
    sample, symbols = names["sample"], names["symbols"]
    marker = sample[:, symbols.index[symbols == "MS4A1"]].to_df().iloc[:, 0]
    means = marker.groupby(sample.obs["predicted"], observed=True).mean()
    assert means["B"] > 5 * means.drop("B").max()


def test_a_set_model_predicts_a_held_out_combination(follow):
    names = follow("perturbations.md")
    assert names["error"] < names["baseline"] / 3


def test_a_transformer_tells_the_cell_types_of_a_held_out_donor(follow):
    with support.quietly():
        pytest.importorskip("transformers", reason="needs transformers")
    held_out = follow("transformer.md")["held_out"].astype(str)
    assert (held_out["predicted"] == held_out["cell_type"]).mean() > 0.85


@pytest.mark.parametrize("name", ["genotypes.md", "images.md"])
def test_a_classifier_is_right_about_held_out_groups(follow, name):
    assert follow(name)["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("CD4:  91% at loss 0.21", True),
        ("CD4: 80% at loss 0.20", False),
        ("CD4: 93% at loss 0.30", False),
        ("CD5: 93% at loss 0.20", False),
        ("CD4: 93% at loss nan", False),
        ("", False),
    ],
)
def test_only_small_changes_of_numbers_pass_after_training(printed, agrees):
    assert agrees_after_training("CD4: 93% at loss 0.20", printed) == agrees
