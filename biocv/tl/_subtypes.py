"""Subtype discovery in bulk samples."""

from collections.abc import Mapping, Sequence

from anndata import AnnData

from biocv.anndata_io import Covariates, as_key_list, check_output_names, resolve_axis
from biocv.core import Seed, accept_whole_floats, check_limit
from biocv.pp import prepare_samples
from biocv.reference import ReferenceLike
from biocv.results import Validation
from biocv.selection import MAX_CONSENSUS_SAMPLES, check_resample_count
from biocv.tl._validate import validate


@accept_whole_floats
def subtypes(
    adata: AnnData,
    *,
    clinical: str | Sequence[str] | None = None,
    covariates: Covariates = None,
    reference: ReferenceLike | None = None,
    reference_options: Mapping[str, object] | None = None,
    n_resamples: int = 200,
    out: str | None = "biocv",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Validation:
    """Find subtypes among bulk samples, from counts, TPM or intensities.

    Runs `pp.prepare` in place, which saves the original values in a layer if it log-transforms
    them, and then :func:`validate` with the consensus over k. The other parameters are those of
    `validate`, and :func:`biocv.pl.consensus_over_k` plots the heat maps.

    A PCA that biocv computed is recomputed if `X` has changed since. With `out=None`, or if the
    call fails, `adata` is unchanged.

    A sample that resembles no other, or lacks most values, stays in `adata` without a subtype. The
    samples of one donor count once in each test.

    Parameters
    ----------
    n_resamples
        Number of resamples for the consensus over k.

    Returns
    -------
    Validation
        As from :func:`validate`, with the consensus over k and the association tests of the
        clinical columns in `consensus`. The subtypes are written to the column `out` of `obs`.

    Examples
    --------
    >>> import numpy as np
    >>> from anndata import AnnData
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson(rng.lognormal(4, 1, (2, 300))[np.arange(40) % 2])
    >>> subtypes(AnnData(counts.astype(float))).verdict["Recommended"]
    "Use adata.obs['biocv']: 2 clusters of 40 samples. ..."
    """
    resolve_axis(adata, "obs", [] if clinical is None else as_key_list(clinical))
    check_resample_count(n_resamples)
    check_limit(
        "Samples", adata.n_obs, MAX_CONSENSUS_SAMPLES, "Use `pp.prepare` and `tl.validate`."
    )
    check_output_names(adata, out, "obs", [f"{out}"])
    with prepare_samples(adata, commit=out is not None) as (prepared, mask):
        return validate(
            prepared,
            reference=reference,
            reference_options=reference_options,
            mask=mask,
            clinical=clinical,
            covariates=covariates,
            n_resamples=n_resamples,
            out=out,
            rng=rng,
            n_jobs=n_jobs,
        )
