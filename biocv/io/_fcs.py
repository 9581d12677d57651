"""The reader of flow and mass cytometry files (FCS 2.0 to 3.1)."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.io._table import make_names_unique
from biocv.io._text import import_extra, wrap_read_errors


def read_fcs(path: Path) -> AnnData:
    """Read events x channels on a linear scale, compensated if the file has a spillover matrix."""
    readfcs = import_extra("readfcs", "fcs", path)
    notes = []
    with wrap_read_errors(path, "FCS"):
        file = readfcs.ReadFCS(path)
        channels = file.channels.reindex(columns=["PnN", "PnS", "PnE", "PnR"], fill_value="")
        values = file.data.to_numpy(dtype=float, copy=True)
        if file.meta["datatype"].upper() == "I":
            _linearize_channels(values, channels)
        names, spillover = pd.Index(channels["PnN"].str.strip()), file.meta.get("spill")
        if isinstance(spillover, pd.DataFrame) and spillover.columns.isin(names).all():
            columns = names.get_indexer(spillover.columns)
            values[:, columns] = np.linalg.solve(spillover.to_numpy().T, values[:, columns].T).T
            notes.append(f"{len(columns)} channels were compensated with the file's spillover.")
    markers = channels["PnS"].str.strip().tolist()
    var = pd.DataFrame(
        {"channel": names.tolist(), "marker": markers},
        make_names_unique([marker or name for marker, name in zip(markers, names, strict=True)]),
    )
    return AnnData(
        values.astype(np.float32), var=var, uns={"reading_notes": notes} if notes else {}
    )


def _linearize_channels(values: NDArray, channels: pd.DataFrame) -> None:
    """Undo logarithmic amplification: with $PnE = "f1,f2", x stands for f2 * 10^(f1 * x / $PnR)."""
    for column, channel in enumerate(channels.itertuples()):
        decades, offset = map(float, str(channel.PnE or "0,0").split(","))
        if decades > 0:
            exponents = decades * values[:, column] / float(str(channel.PnR))
            values[:, column] = (offset or 1) * 10**exponents
