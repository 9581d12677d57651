"""Yeast expression, annotations and promoters, from `BIOCV_DATA` or a download."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import OBS_NOUN_KEY
from biocv.core import Grouping
from biocv.datasets._fetch import fetch_file
from biocv.io import (
    IDENTIFIER_RANK,
    ORF_PATTERN,
    read_aliases,
    read_expression,
    read_groups,
    read_labels,
    read_text,
)

HEAT_SHOCK_MINUTES = [5, 10, 15, 20, 30, 40, 60, 80]
MOTIFS = ["SCB", "SCB_d", "MCB", "MCB_d", "SFF", "Swi5", "Swi5e", "ECB"]


def gasch(*, whole: bool = False) -> AnnData:
    """Load the heat-shock time course of Gasch et al. (2000): 8 time points x 6,152 genes.

    The first call downloads 1.2 MB from Bioconductor's package gaschYHS. R is not needed.

    Parameters
    ----------
    whole
        Return all 173 arrays of the stress study.

    Returns
    -------
    AnnData
        Arrays x genes. `X` has unfiltered log2 ratios, with NaN for missing values. `var["GENE"]`
        has the symbols, and for the heat-shock time course `obs["minutes"]` has the time points.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> gasch().obs["minutes"].tolist()
    [5, 10, 15, 20, 30, 40, 60, 80]
    """
    adata = read_expression(fetch_file("gasch_stress.tsv"))
    adata.uns["title"] = "Yeast under stress (Gasch et al. 2000)"
    adata.uns[OBS_NOUN_KEY] = "samples"
    if not whole:
        adata = adata[: len(HEAT_SHOCK_MINUTES)].copy()
        adata.obs["minutes"] = HEAT_SHOCK_MINUTES
        adata.uns["title"] = "Yeast after heat shock (Gasch et al. 2000)"
    return adata


def spellman_genome() -> AnnData:
    """Load all 77 arrays x 6,178 genes of Spellman et al. (1998), as log2 ratios.

    Returns
    -------
    AnnData
        Arrays x genes, named by ORF. `X` has NaN for missing values.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> spellman_genome().shape
    (77, 6178)
    """
    adata = read_expression(fetch_file("spellman_combined.txt"))
    adata.uns["title"] = "Yeast cell cycle, all genes (Spellman et al. 1998)"
    adata.uns[OBS_NOUN_KEY] = "samples"
    return adata


def spellman_motifs() -> pd.DataFrame:
    """Load the counts of eight promoter elements that Spellman et al. (1998) give for 800 genes.

    They come from the authors' spreadsheet, which is for non-commercial use only. A blank is 0,
    as is the one cell that holds a sequence instead of a count.

    Returns
    -------
    DataFrame
        One row per ORF and one column per element, with its occurrence count in the gene's
        promoter.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> spellman_motifs().shape
    (800, 8)
    """
    # Only "Cluster Order" is unique and complete. A count column precedes each element's column.
    sheet = read_labels(fetch_file("spellman_CellCycle98.txt"), names="Cluster Order")
    cells = sheet.iloc[:, [sheet.columns.get_loc(motif) - 1 for motif in MOTIFS]]
    counts = cells.apply(pd.to_numeric, errors="coerce").fillna(0).astype(int)
    orfs = sheet["ORF"].where(sheet["ORF"].notna(), sheet["YPD"])
    return counts.set_axis(MOTIFS, axis="columns").set_axis(orfs)


def funcat(*, ancestors: bool = True) -> Grouping:
    """Load the MIPS FunCat 2.1 classes of 4,715 yeast ORFs (Ruepp et al. 2004).

    Parameters
    ----------
    ancestors
        Propagate each annotation to all ancestor classes, and add the class titles.

    Returns
    -------
    Grouping
        ORFs x classes, such as `"10.03"`. A gene may be in several.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> funcat().titles["10.03"]
    'cell cycle'
    """
    scheme = fetch_file("funcat-2.1_scheme") if ancestors else None
    classes = read_groups(fetch_file("Saccharomyces_cerevisiae.funcat"), ontology=scheme)
    return replace(classes, source="the yeast classes of MIPS FunCat 2.1")


def yeast_go(*, slim: bool = False, aspect: str | Collection[str] | None = None) -> Grouping:
    """Load SGD's GO annotations of December 2011, propagated, with genes named by their ORFs.

    Parameters
    ----------
    slim
        Load SGD's mapping to the yeast GO slim, of October 2015, instead.
    aspect
        As in `io.read_groups`.

    Returns
    -------
    Grouping
        ORFs x GO terms, with the terms' names as `titles` and gene aliases as `aliases`.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> yeast_go(slim=True, aspect="P").titles["GO:0006364"]
    'rRNA processing'
    """
    if slim:
        mapping = read_groups(fetch_file("go_slim_mapping.tab"), aspect=aspect)
        return replace(mapping, source="SGD's mapping to the Gene Ontology's yeast slim of 2015")
    ontology = fetch_file("gene_ontology.1_2.obo")
    go = read_groups(fetch_file("gene_association.sgd"), ontology=ontology, aspect=aspect)
    assert go.aliases is not None and go.objects is not None
    ids = go.aliases[go.aliases["rank"] == IDENTIFIER_RANK]
    orfs = {gene: name for name, gene, _ in ids.to_numpy() if ORF_PATTERN.match(name)}
    aliases = go.aliases.assign(object=[orfs.get(gene, gene) for gene in go.aliases["object"]])
    objects = go.objects.map(lambda gene: orfs.get(gene, gene))
    source = "SGD's Gene Ontology annotations of 2011-12-24, with the ontology of 2012-01-04"
    return replace(go, objects=objects, aliases=aliases, source=source)


def yeast_aliases() -> pd.DataFrame:
    """Load SGD's ids, symbols and synonyms for each systematic name, as `io.read_aliases` does.

    Returns
    -------
    DataFrame
        The columns `alias`, `object` (the systematic name) and `rank`.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> yeast_aliases().query("alias == 'CLN3'")["object"].tolist()
    ['YAL040C']
    """
    return read_aliases(fetch_file("SGD_features.tab"))


def yeastract() -> Grouping:
    """Load the documented targets of 185 transcription factors (YEASTRACT, November 2009).

    Returns
    -------
    Grouping
        Target genes x transcription factors. A gene may be the target of several.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> yeastract()
    Grouping(overlapping, 6297 objects x 185 groups)
    """
    targets = read_groups(fetch_file("yeastract_documented_20091117.tsv"), columns=(1, 0))
    return replace(targets, source="YEASTRACT's documented targets of 2009-11-17")


def yeast_binding() -> pd.DataFrame:
    """Load the binding scores of Lee et al. (2002): 536 cell-cycle genes x 106 factors.

    Requires `lee2002_binding.tsv` in `BIOCV_DATA`.

    Returns
    -------
    DataFrame
        A row for each ORF and a column for each transcription factor.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> yeast_binding().shape
    (536, 106)
    """
    return read_expression(fetch_file("lee2002_binding.tsv")).to_df().T


def yeast_promoters() -> pd.Series:
    """Load the 500 bases upstream of 6,674 ORFs (SGD, February 2004).

    Requires `yeast_upstream500.fasta` in `BIOCV_DATA`.

    Returns
    -------
    Series
        The sequences, indexed by ORF.

    Examples
    --------
    >>> _ = getfixture("data_dir")
    >>> len(yeast_promoters()["YAL040C"])
    500
    """
    entries = read_text(fetch_file("yeast_upstream500.fasta")).split(">")[1:]
    return pd.Series({name: "".join(lines) for name, *lines in map(str.split, entries)})
