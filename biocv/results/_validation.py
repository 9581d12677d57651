"""The result of `validate`."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import is_noise_label, write_atomically
from biocv.results._annotation import Annotation
from biocv.results._clustering import SweepResult
from biocv.results._consensus import ConsensusSweep
from biocv.results._params import ValidationParams
from biocv.results._summary import (
    add_conclusions,
    format_terminal_summary,
    serialize_verdict,
    summarise_validation,
)
from biocv.selection import ValidationFields


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(SweepResult, ValidationFields):
    """The candidates, the recommended candidate and the test results.

    Cluster labels are strings in every table.

    Attributes
    ----------
    table
        As in :class:`SweepResult`, and: `stability`, `stability_sd`, `n_stable`; `gap`, `gap_se`;
        `n_supported` clusters once unsupported boundaries are removed; `support`, the mean adjusted
        Rand index with all candidates after that removal; and the `score` by which they are ranked.
        With sampled silhouettes, `silhouette_low` and `silhouette_high`, and for the difference
        from the best, `silhouette_difference_low` and `_high`.
    best
        The recommended candidate's column name.
    structure
        `"clear"` if `best` has two populations or more, `"weak"` if it has only gradients, and else
        `"none"`.
    rule, runners_up
        How `best` was selected, and the next candidates that differ from it.
    votes
        `index`, `candidate`, `n_clusters`: the candidate that each index selects.
    clusters
        As in :class:`SweepResult` and :class:`StabilityResult`, and each one's `population`; its
        `grade`, which is that of its boundary with its nearest cluster, `weakest_with`;
        whether that is `supported` (distinct or a gradient); whether it is `trusted` (supported,
        stable, and without a technical `cause`); whether it is `confounded` with one batch or
        donor, and in how many it occurs, `n_batches`; and, if it is unsupported, what it
        `merges_into`. `cause`, `evidence` and `advice` say why it may not be a type. Causes in the
        expression values are searched for in `best` and in the columns of `keys`.
    hierarchy
        A row per `node` of the binary cluster tree, parents first: its `parent` and `sibling`,
        `size`, `grade`, `stability`, whether it is `trusted` and the `cause` of any doubt; the
        recommended `cluster` and the `population` that contain it; the `split_order` in which
        :func:`cut_tree` splits it, NaN for a leaf; and its top `markers` against its sibling. It is
        empty in a result of an earlier version.
    replicates, recovery
        As in :class:`StabilityResult`.
    boundaries
        The best candidate's adjacent clusters, the weakest boundary first: `cluster`, `other`,
        `grade`, `p_gap`, `p_difference` and `separation` as in :class:`Boundary`;
        the boundary's stability as `reproducibility`, which is the fraction of their pairs that the
        resamples separate; and `supported`.
    null
        A row per split of its clusters that was tested against the null distribution: the
        correlation of the sides with held-out scores, on Fisher's scale, as `observed`, `expected`,
        `sd` and `z`.
    markers
        For its doubtful splits: `cluster`, `other`, `gene`, `higher_in`, `auc`, `is_marker`.
    flags
        Its clusters that are associated with a technical covariate: `cluster`, `covariate`,
        `column`, `statistic`, `detail`.
    objects
        A row per observation, by name, under `best`: `cluster`, its `silhouette` width and
        silhouette `neighbor`, `stability`, `population`, its leaf as `fine`, and `x`, `y` on the
        embedding named in `params["embedding"]`.
    modules
        For genes: each `cluster`, the mean `correlation` of its pairs, and its `hub_genes`. Those
        have the highest `membership` in `objects`, a gene's correlation with its module's mean.
    profiles
        For genes: `cluster`, `feature`, `mean`, `sd` of the best candidate. Else None.
    replication
        A row per `cluster` of `best` and design `column`, of the kind `covariate`. Of its
        `n_levels`, the cluster occurs in `n_present`; a model from the other levels finds it in
        `n_found`, with a mean `auroc`; and its boundary with `neighbor` holds in `n_held` of the
        `n_testable` levels that have enough members of both. It has its
        `main_share` in its `main_level`, and is `confounded` if it is confined to one batch or
        donor.
    consensus
        The consensus over k and the clinical columns, if requested.
    lineage
        As `tree`, for the merges and splits that led to these labels or were derived from them.
    all_markers
        The table of `tl.markers` for the recommended clusters of cells.
    top_markers
        For cells or samples, the ten best marker genes of each `cluster` of `best`, as in
        :func:`markers`. They are ranked on a sample of each cluster, which `notes` states.
    composition
        How many observations (`count`) of each `cluster` of `best` are in each `level` of a
        `column`, whose `kind` is a batch, donor, condition, clinical column, known type or term.
    overlaps
        As `tree`, from each other candidate to `best`.
    map_points, map_labels, map_groups
        The report's map: each point's `row` in `objects` with its `x` and `y`; its cluster in each
        candidate, as an index into that candidate's `clusters`, or -1; and its `level` in each
        column of `composition`.
    map_genes, map_expression
        The marker genes that colour the map: each `gene` with its `low` and `high` log expression,
        and its level from 0 (`low`) to 7 at each of the `map_points` that `has_expression`.
    annotation
        The comparison of `best` with the reference, or None.
    crosscheck
        The comparison of the indices of `best` with R, or None.
    """

    params: ValidationParams
    markers: pd.DataFrame
    composition: pd.DataFrame
    overlaps: pd.DataFrame
    map_points: pd.DataFrame
    map_labels: NDArray[np.int16]
    map_groups: pd.DataFrame
    map_genes: pd.DataFrame | None = None
    map_expression: NDArray[np.uint8] | None = None
    top_markers: pd.DataFrame | None = None
    all_markers: pd.DataFrame | None = None
    modules: pd.DataFrame | None = None
    profiles: pd.DataFrame | None = None
    consensus: ConsensusSweep | None = None
    lineage: pd.DataFrame | None = None
    annotation: Annotation | None = None
    crosscheck: pd.DataFrame | None = None

    @property
    def best_clusters(self) -> pd.DataFrame:
        """The rows of `clusters` for the recommended candidate, indexed by cluster.

        Its nearest cluster is `weakest_with`, and its stability `recovery`. `donors` says in how
        many donors, or else batches, that boundary holds, out of those with enough observations to
        tell. `conclusion` states all this, with the `grade` and `cause`, in quotable sentences.
        """
        return self._concluded_clusters.copy()

    @cached_property
    def _concluded_clusters(self) -> pd.DataFrame:
        return add_conclusions(self, super().best_clusters)

    @property
    def trusted_fraction(self) -> float:
        """The fraction of the labelled observations that are in trusted clusters."""
        clusters = self.best_clusters
        n_labelled = clusters["size"][clusters["trusted"] | ~is_noise_label(clusters.index)].sum()
        return float(clusters["size"][clusters["trusted"]].sum() / max(n_labelled, 1))

    @property
    def eigengenes(self) -> pd.DataFrame | None:
        """Samples x modules: each module's mean standardised profile, if `profiles` has them."""
        if self.profiles is None:
            return None
        clusters = self.profiles["cluster"].unique()
        means = self.profiles["mean"].to_numpy().reshape(len(clusters), -1).T
        return pd.DataFrame(means, self.profiles["feature"][: len(means)], clusters)

    @property
    def verdict(self) -> dict[str, str]:
        """The verdict as text, by topic.

        `Recommended`, `Doubts` and `Next` answer which labels to use, which clusters to doubt, and
        what to do next. The other topics give the supporting details.
        """
        return summarise_validation(self)

    def to_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write the report as one self-contained HTML file.

        Parameters
        ----------
        path
            The output file. An existing file is replaced atomically.
        title
            The heading of the report. By default it is the `uns["title"]` of the AnnData.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        from biocv.report import write_report

        return write_report(self, path, title=title)

    def to_json(self, path: str | os.PathLike[str], *, min_trusted: float | None = None) -> Path:
        """Write the verdict as JSON.

        Parameters
        ----------
        path
            The output file. An existing file is replaced atomically.
        min_trusted
            The required `trusted_fraction`. `trust_check` records whether it is reached, and why.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(serialize_verdict(self, min_trusted), encoding="utf-8")
        return Path(path)

    def _repr_html_(self) -> str:
        from biocv.report import render_notebook_html

        return render_notebook_html(self)

    def __repr__(self) -> str:
        return format_terminal_summary(self)
