"""The small data sets that ship with biocv."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from anndata import AnnData
from scipy import sparse

from biocv.anndata_io import OBS_NOUN_KEY
from biocv.core import Grouping
from biocv.io import read_groups

PHASES = ("M/G1", "G1", "S", "S/G2", "G2/M")
THESIS_TIMES = [f"cdc15_{minutes}" for minutes in range(10, 231, 20)]
# This ORF is unnamed in the authors' gene list. Excluding it reproduces the thesis's cluster sizes.
EXCLUDED_ORF = "YEL077C"


def spellman(*, whole: bool = False) -> AnnData:
    """Load the cdc15 time course of the yeast cell-cycle genes (Spellman et al. 1998).

    Parameters
    ----------
    whole
        Return all 800 genes at all 24 time points, with missing values. The default is the table of
        Narasimhamurthy (2006), section 4.3: 678 complete genes at 12 time points, 20 minutes apart.

    Returns
    -------
    AnnData
        Time points x genes. `X` has log2 ratios, not standardised; `var["phase"]` the phase in
        which each gene peaks; and `obs["minutes"]` the time.

    Examples
    --------
    >>> spellman().shape, spellman(whole=True).shape
    ((12, 678), (24, 800))
    """
    table = pd.read_csv(_find_bundled_file("spellman_cdc15.tsv.gz"), sep="\t", index_col=0)
    phase = table.pop("phase").astype(pd.CategoricalDtype(PHASES))
    if not whole:
        table = table[THESIS_TIMES].dropna().drop(EXCLUDED_ORF)
    minutes = [int(name.removeprefix("cdc15_")) for name in table.columns]
    obs = pd.DataFrame({"minutes": minutes}, index=table.columns)
    uns = {"title": "Yeast cell cycle (Spellman et al. 1998)", OBS_NOUN_KEY: "samples"}
    return AnnData(table.to_numpy().T.copy(), obs, phase[table.index].to_frame(), uns)


def bladder() -> AnnData:
    """Load 57 microarrays of bladder tumours, biopsies and normal tissue (Dyrskjøt et al. 2004).

    Returns
    -------
    AnnData
        `X` holds the log intensities of the 2,000 most variable probe sets. `obs` has `cancer`,
        the finer `outcome`, and the processing `batch`.

    Examples
    --------
    >>> bladder().obs["cancer"].value_counts().to_dict()
    {'Cancer': 40, 'Biopsy': 9, 'Normal': 8}
    """
    table = pd.read_csv(_find_bundled_file("bladder.tsv.gz"), sep="\t", index_col=0).rename_axis(
        None
    )
    obs, values = table.iloc[:, :3].astype(str).astype("category"), table.iloc[:, 3:]
    uns = {"title": "Bladder tumours (Dyrskjøt et al. 2004)", OBS_NOUN_KEY: "samples"}
    return AnnData(values.to_numpy(), obs, pd.DataFrame(index=values.columns), uns)


def kang() -> AnnData:
    """Load 1,000 interferon-beta-stimulated blood cells and 1,000 controls (Kang et al. 2018).

    Returns
    -------
    AnnData
        `X` holds the counts of 2,000 variable genes, and `obs["batch"]` is `"ctrl"` or `"stim"`.

    Examples
    --------
    >>> kang().obs["batch"].value_counts().tolist()
    [1000, 1000]
    """
    counts = pd.read_csv(_find_bundled_file("kang_ifnb.tsv.gz"), sep="\t", index_col=0).T
    obs = pd.DataFrame({"batch": pd.Categorical(counts.index.str[:4])}, counts.index)
    X = sparse.csr_matrix(counts.to_numpy(), dtype="float32")
    uns = {"title": "Blood cells with and without interferon (Kang et al. 2018)"}
    return AnnData(X, obs, pd.DataFrame(index=counts.columns.rename(None)), uns)


def pbmc_go() -> Grouping:
    """Load GO biological processes for the genes of `scanpy.datasets.pbmc68k_reduced`.

    Returns
    -------
    Grouping
        Gene symbols x GO terms, with the terms' names as `titles`. The annotations are those of
        July 2022, propagated to all ancestor terms.

    Examples
    --------
    >>> pbmc_go().titles["GO:0042113"]
    'B cell activation'
    """
    source = "the Gene Ontology's biological processes, release 2022-07-01, from org.Hs.eg.db 3.16"
    return replace(read_groups(_find_bundled_file("pbmc_go.gmt.gz")), source=source)


def _find_bundled_file(name: str) -> Path:
    """Return the path of `name` in the installed package, or else in a checkout's `data/`."""
    installed_path = Path(__file__).with_name("bundled") / name
    return installed_path if installed_path.exists() else Path(__file__).parents[2] / "data" / name
