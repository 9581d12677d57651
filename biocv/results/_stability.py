"""The results of `stability` and `robustness`."""

from dataclasses import dataclass

import pandas as pd

from biocv.results._base import ClusterResult
from biocv.results._params import RobustnessParams
from biocv.results._summary import format_count, format_enumeration
from biocv.stability import MIN_ROBUST_RUN_FRACTION, MIN_STABLE_JACCARD


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StabilityResult(ClusterResult):
    """Agreement of clusterings with the clusterings of resampled data.

    Attributes
    ----------
    table
        A row per clustering: `n_clusters`; the mean adjusted Rand index `stability` and its
        `stability_sd`; `n_stable` clusters; and any further `measures`.
    clusters
        `candidate`, `cluster`, `size`, its stability (the mean Jaccard index) as `recovery`,
        `status` (stable from 0.75, dissolved up to 0.5, doubtful between), the cluster that it is
        most `confused_with`, and the fraction of their pairs that are co-clustered in the
        resamples, `confusion`.
    replicates
        `candidate`, `replicate`, `adjusted_rand`: every resample.
    recovery
        `candidate`, `replicate`, `cluster`, `jaccard`: every cluster in every resample.
    """

    table: pd.DataFrame
    replicates: pd.DataFrame
    recovery: pd.DataFrame

    def __repr__(self) -> str:
        table = self.clusters.set_index("cluster") if len(self.table) == 1 else self.table
        return "\n".join([table.round(3).to_string(), *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Robustness(ClusterResult):
    """Agreement of one clustering with the clusterings from other graph parameters and seeds.

    Attributes
    ----------
    key
        The column of the clustering.
    clusters
        A row per cluster: its `size`; its mean Jaccard index as `recovery`, and the `worst`; the
        `share` of the runs in which it is at least 0.75; and whether it is `robust`, with 80% of
        them.
        If these labels were validated, also whether that validation `trusted` the cluster.
    grid
        `n_pcs`, `n_neighbors`, `seed`, `cluster`, `jaccard`: every cluster in every run.
    """

    params: RobustnessParams
    key: str
    grid: pd.DataFrame

    @property
    def sentence(self) -> str:
        """The result as a quotable sentence."""
        params, clusters = self.params, self.clusters
        text = (
            f"Over {len(self.grid) // len(clusters)} runs of Leiden "
            f"({format_enumeration(map(str, params['n_pcs']))} components; "
            f"{format_enumeration(map(str, params['n_neighbors']))} neighbours; "
            f"{format_count(params['n_seeds'], 'seed')}), {clusters['robust'].sum()} of "
            f"{format_count(len(clusters), 'cluster')} were robust, with a Jaccard index of "
            f"{MIN_STABLE_JACCARD} or more in at least {MIN_ROBUST_RUN_FRACTION:.0%} of the runs."
        )
        non_robust = clusters.loc[~clusters["robust"], "share"]
        descriptions = [f"{name} ({share:.0%})" for name, share in non_robust.items()]
        if descriptions:
            text += f" Not robust: {format_enumeration(descriptions)}."
        return text + self._format_disagreements()

    def _format_disagreements(self) -> str:
        clusters, text = self.clusters, ""
        if "trusted" not in clusters:
            return text
        if len(labels := clusters.index[clusters["trusted"] & ~clusters["robust"]]):
            text += (
                f" This disagrees with tl.validate on {format_enumeration(labels)}: trusted with "
                "the settings used, but not robust to other settings."
            )
        if len(labels := clusters.index[clusters["robust"] & ~clusters["trusted"]]):
            text += (
                f" This disagrees with tl.validate on {format_enumeration(labels)}: robust, but "
                "not trusted. An artefact or an arbitrary cut can recur too, so see its `cause`."
            )
        return text

    def __repr__(self) -> str:
        return "\n".join([self.sentence, self.clusters.round(2).to_string(), *self.notes])
