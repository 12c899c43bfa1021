"""What every loader is asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    description: str
    path: Path
    rows: int
    batch_bytes: int  # of all rows, as batches hold them
    obs_column: str
    batch_size: int = 4096
    chunk_size: int = 512
    preload_nchunks: int = 32

    @property
    def window_bytes(self) -> float:
        window_rows = min(self.rows, self.chunk_size * self.preload_nchunks)
        return self.batch_bytes * window_rows / self.rows
