"""Sizes and counts as people type them, to the package and to the program."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annfeed._preshuffle.settings import byte_count
from program import run, run_json
from support import make_adata, write


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(make_adata(2100, 4), tmp_path_factory.mktemp("sizes"))


@pytest.mark.parametrize(
    "size",
    [
        *[
            "1.5GB",
            "1.5g",
            "1.5 GiB",
            "1.5Gi",
            "1536M",
            "1.5 Gigabytes",
            "1.5 gibibyte",
            "1610612736",
        ],
        *["1.5 GByte", " 1.5GB ", "1.5GB\r\n", "1.5\u00a0GB", "1.5\u202fGB", "01.50GB", "1536.MB"],
    ],
)
def test_a_size_means_the_same_however_it_is_typed(size):
    assert byte_count("memory", size) == 3 * 2**29


@pytest.mark.parametrize(
    "size",
    ["", ".", "GB", "0.1B", "1,5GB", "1,500MB", "1 500MB", "1.2.3G", "4giga", "4GB 4", "4iB"],
)
def test_what_is_no_size_or_an_ambiguous_one_is_refused(size):
    with pytest.raises(ValueError, match=r"memory must be .* a size such as '4GB'"):
        byte_count("memory", size)


@given(st.from_regex(r"[1-9][0-9]{0,22}\.[0-9]{0,25}", fullmatch=True), st.integers(0, 5))
def test_a_size_is_exact_and_never_wraps_around(number, power):
    expected = min(int(Fraction(number) * 1024**power), 2**62)
    assert byte_count("memory", number + "BKMGTP"[power]) == expected


@pytest.mark.parametrize("count", ["1000", "1,000", "1_000", "+1000", " 1000\r"])
def test_the_program_takes_counts_in_groups_of_three(path, tmp_path, count):
    options = "--dataset-size", count, "--seed", count, "--chunk-rows", count, "--memory", "1 Gi"
    summary = run_json("shuffle", path, "-o", tmp_path / "out.zarr", *options)
    assert (summary["datasets"], summary["seed"]) == (3, 1000)


@pytest.mark.parametrize("count", ["1,5", "1.000", "1,0000", "1000,000", "0,500", ",100", "100,"])
def test_the_program_refuses_what_may_be_a_fraction(path, count):
    assert "takes a whole number" in run("bench", path, "--batch-size", count, status=2).stderr
