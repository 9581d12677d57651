"""Groups of flags that several commands share.

Flags have the names and defaults of the Python parameters. Those are repeated here and in the
commands, because importing a tool would load numba and pandas for every `--help`.
tests/cli/test_flags.py checks that they agree.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from biocv.cli._argument_parsing import (
    parse_assignments,
    parse_floats,
    parse_integers,
    parse_literal,
    split_commas,
    unwrap_singleton,
)
from biocv.core import InputError

Axis = Literal["obs", "var"]
SizeLimit = Annotated[int | Literal["auto"], Parameter(show_choices=False)]


@Parameter(name="*", group="Reading and preprocessing")
@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Options for reading and preprocessing the input file.

    Parameters
    ----------
    genes
        Whether a table has its genes in rows or in columns.
    names
        The column that holds a table's row names.
    annotations
        Further columns that hold no expression values.
    repeats
        How to handle duplicate gene names: raise an error, take the mean or the sum, or number
        them.
    header
        The line number of the header, from 1, or 0 if there is none. By default it is detected.
    decimal
        The decimal separator, where it is ambiguous.
    sheet
        The worksheet, required only if several hold a table.
    assay
        The modality of an .h5mu file whose values are read, by default the RNA; or the assay of
        a Seurat object or SingleCellExperiment.
    labels
        A table of label columns, or an .rds file, to join by name.
    samples
        Keep only these samples, by index from 1, such as 1-8.
    bulk
        Declare that the observations are bulk samples and not cells, so that the report names them.
    prepare
        Normalise raw counts and impute missing values, unless --use selects the matrix.
    modality
        The kind of measurement, which selects the preprocessing. By default it is inferred.
    cofactor
        The divisor in the arcsinh of cytometry: by default 150 for flow and 5 for mass cytometry.
    fold_change
        Keep the genes whose log2 ratio reaches this fold change in at least one sample.
    n_pcs
        Reduce the data to this many principal components.
    matrices
        Read X, raw and the layers of an h5ad or zarr. Without them, result.h5ad has none either.
    """

    genes: Literal["rows", "columns"] = "rows"
    names: str | None = None
    annotations: list[str] | None = None
    repeats: Literal["error", "mean", "sum", "number"] = "error"
    header: int | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    assay: str | None = None
    labels: Path | None = None
    samples: list[str] | None = None
    bulk: bool = False
    prepare: bool = True
    modality: Literal["rna", "atac", "cytometry", "proteomics"] | None = None
    cofactor: float | None = None
    fold_change: float | None = None
    n_pcs: int | None = None
    matrices: bool = True


@Parameter(name="*", group="Data and distance")
@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Options that select the matrix, the distance and the observations.

    Parameters
    ----------
    use
        The matrix, such as X, layers.counts or X_pca; several are combined.
    weights
        The weight of each matrix in --use.
    metric
        The distance, such as euclidean, cosine or correlation, or one for each matrix. By default
        that of the neighbour graph, or euclidean. metrics.silhouette lists them all.
    neighbors_key
        The key of scanpy's neighbour graph. If the data has none, a temporary one is built.
    mask
        A boolean column that selects the observations.
    """

    use: list[str] | None = None
    weights: list[float] | None = None
    metric: list[str] | None = None
    neighbors_key: str | None = None
    mask: str | None = None

    def to_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments of a `tl` function."""
        use: object = unwrap_singleton(self.use)
        if self.weights is not None:
            if self.use is None or len(self.weights) != len(self.use):
                raise InputError(
                    f"--weights has length {len(self.weights)}; expected {len(self.use or ())}, "
                    "the number of matrices in --use."
                )
            use = dict(zip(self.use, self.weights, strict=True))
        return {
            "use": use,
            "metric": unwrap_singleton(self.metric),
            "neighbors_key": self.neighbors_key,
            "mask": self.mask,
        }


@Parameter(name="*", group="Clustering")
@dataclass(frozen=True, kw_only=True)
class ClusteringOptions:
    """Options that define the candidate clusterings.

    Parameters
    ----------
    method
        One or more of leiden, kmeans, hierarchical, consensus and R's methods, such as r_pam.
    n_clusters
        The numbers of clusters, such as 4 or 2-10.
    resolutions
        The Leiden resolutions, such as 0.5,1.
    n_restarts
        The number of runs per setting: by default up to 200 for k-means, and 1 for Leiden.
    linkage
        The linkage of a hierarchical method.
    options
        Further arguments of the clusterer, as in n_iterations=5.
    exact
        Compute every index on all observations. By default, silhouettes are sampled above 25,000
        observations, and Dunn and connectivity are omitted above 10,000.
    """

    method: list[str] | None = None
    n_clusters: list[str] | None = None
    resolutions: list[str] | None = None
    n_restarts: int | None = None
    linkage: str | None = None
    options: list[str] | None = None
    exact: bool = False

    def to_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments of `tl.sweep` and `tl.validate`."""
        options = {
            name: parse_literal(text) for name, text in parse_assignments(self.options, "--options")
        }
        if self.linkage:
            options["linkage"] = self.linkage
        return {
            "method": unwrap_singleton(split_commas(self.method)),
            "n_clusters": parse_integers(self.n_clusters, "--n-clusters"),
            "resolutions": parse_floats(self.resolutions, "--resolutions"),
            "n_restarts": self.n_restarts,
            "options": options or None,
            "exact": self.exact,
        }


@Parameter(name="*", group="Reference")
@dataclass(frozen=True, kw_only=True)
class ReferenceFileOptions:
    """Options for reading the reference groups.

    Parameters
    ----------
    reference
        A column of the data, or a GMT, GAF, GO slim, FunCat or gene/term file.
    ontology
        An OBO file or the FunCat scheme. A gene then also belongs to every ancestor of its terms,
        along is_a and part_of, and obsolete ids are mapped by alt_id and replaced_by.
    aspect
        Keep only these branches of GO: P, F and C, or BP, MF and CC.
    exclude_evidence
        Drop these evidence codes, such as IEA.
    slim
        An OBO file of the terms to keep, or the name of a subset of the ontology.
    columns
        The gene and term columns of a table.
    taxon
        The species to keep from a file of several, as that file names it, such as 9606.
    """

    reference: str | None = None
    ontology: Path | None = None
    aspect: list[str] | None = None
    exclude_evidence: list[str] | None = None
    slim: str | None = None
    columns: list[str] | None = None
    taxon: str | None = None


@Parameter(name="*", group="Comparison with the reference")
@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    """Options that select the observations and terms to compare, and the permutation test.

    Parameters
    ----------
    gene_symbols
        A column of the data that holds the names to match, instead of the index. A report shows
        genes by these names.
    aliases
        A table of alternative gene names, such as SGD_features.tab.
    unannotated
        Whether to drop the observations that the reference lacks, or keep them in no term.
    min_shared
        The minimum number of matched observations. By default 5% of the smaller side, and at least
        10 or half of that side.
    enriched
        Keep only the terms that are over-represented in the clustered genes with a p-value below
        this, against --background or else the whole reference.
    background
        The background of the enrichment test: genome, or a file with one gene name per line.
    min_size
        The minimum number of matched observations in a term. For overlapping sets of n genes, auto
        is min(10, n / 20). It is no limit for labels, graded memberships or cells, with --enriched,
        or if fewer than two terms would remain.
    max_size
        The maximum number of matched observations in a term. auto is max(500, n / 2) wherever
        --min-size has a limit.
    merge
        Count terms with identical members once.
    strata
        A column within whose groups the labels are permuted, or auto, or none.
    n_permutations
        The number of permutations for the null distribution; 0 skips the test.
    """

    gene_symbols: str | None = None
    aliases: Path | None = None
    unannotated: Literal["drop", "keep"] = "drop"
    min_shared: int | None = None
    enriched: float | None = None
    background: str | None = None
    min_size: SizeLimit = "auto"
    max_size: SizeLimit = "auto"
    merge: bool = True
    strata: str = "auto"
    n_permutations: int = 999

    def to_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments of `tl.compare`."""
        kwargs = dict(vars(self))
        if self.strata.lower() == "none":
            kwargs["strata"] = None
        if self.background is not None and self.background != "genome":
            kwargs["background"] = Path(self.background).read_text("utf-8-sig").split()
        return kwargs


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class ExecutionOptions:
    """Options for the random seed and parallelism.

    Parameters
    ----------
    rng
        The random seed.
    n_jobs
        The number of workers, by default one per core. It does not affect the result.
    """

    rng: int = 0
    n_jobs: int | None = None


DEFAULT_INPUT = InputOptions()
DEFAULT_DATA = DataOptions()
DEFAULT_CLUSTERING = ClusteringOptions()
DEFAULT_REFERENCE = ReferenceFileOptions()
DEFAULT_COMPARISON = ComparisonOptions()
DEFAULT_EXECUTION = ExecutionOptions()
