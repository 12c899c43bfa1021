"""Data modules for scvi-tools."""

from importlib.util import find_spec

if find_spec("scvi") is None:
    raise ImportError("annfeed.scvi needs scvi-tools: pip install 'annfeed[scvi]'")

from annfeed._scvi.module import SCVIDataModule
from annfeed._scvi.scanvi import SCANVIDataModule
from annfeed._scvi.stand_in import load_model
from annfeed._scvi.totalvi import TOTALVIDataModule

__all__ = ["SCANVIDataModule", "SCVIDataModule", "TOTALVIDataModule", "load_model"]
