import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances

from biocv import cluster
from biocv.cluster._som_kernels import train_prototypes
from biocv.core import InputError, LimitError

TWO_METRICS = ["euclidean", "jaccard"]


def make_two_data_types(n=240):
    """Return expression and motif data, and their two independent four-group labelings."""
    rng = np.random.default_rng(0)
    expression_groups, motif_groups = np.arange(n) % 4, np.arange(n) // 4 % 4
    expression = 5 * np.eye(4)[expression_groups].repeat(2, axis=1) + rng.normal(0, 0.5, (n, 8))
    motifs = np.eye(4)[motif_groups].repeat(6, axis=1) * rng.poisson(2, (n, 24))
    return expression, motifs, expression_groups, motif_groups


def test_train_prototypes_applies_kohonen_rule():
    rng = np.random.default_rng(0)
    X, prototypes, types = rng.random((60, 5)), rng.random((6, 5)), rng.integers(2, size=60)
    rates, radii = np.linspace(0.5, 0.1, 60), np.linspace(2, 1, 60)
    grid_coordinates, expected = np.argwhere(np.ones((2, 3))), prototypes.copy()
    for x, data_type, rate, radius in zip(X, types, rates, radii, strict=True):
        part, metric = [(slice(0, 2), "euclidean"), (slice(2, 5), "cityblock")][data_type]
        best_unit = cdist([x[part]], expected[:, part], metric).argmin()
        weights = np.exp(
            -((grid_coordinates - grid_coordinates[best_unit]) ** 2).sum(axis=1) / (2 * radius**2)
        )
        expected += rate * weights[:, None] * (x - expected)
    train_prototypes(
        prototypes,
        3,
        X,
        np.empty((1, 0)),
        np.array([0, 2, 5]),
        np.array([0, 2]),
        types,
        rates,
        radii,
    )
    assert prototypes == pytest.approx(expected)


@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "correlation", "spearman"]
)
def test_som_assigns_nearest_unit_for_dense_and_sparse_input(metric):
    X = make_two_data_types()[0].clip(0)
    fit = cluster.som(X, grid=(2, 4), metric=metric)
    rows, name = (rankdata(X, axis=1), "correlation") if metric == "spearman" else (X, metric)
    distances = cdist(rows, fit.prototypes[0], name)
    assert fit.labels.tolist() == distances.argmin(axis=1).tolist()
    assert fit.distances == pytest.approx(distances.min(axis=1))
    nearest_columns = distances.argsort(axis=1)[:, :2] % 4
    assert fit.topographic_error == np.mean(abs(nearest_columns[:, 0] - nearest_columns[:, 1]) > 1)
    from_sparse = cluster.som(sparse.csr_array(X), grid=(2, 4), metric=metric)
    assert from_sparse.labels.tolist() == fit.labels.tolist()


def test_som_uses_weighted_jaccard_and_separates_empty_sets():
    motifs = make_two_data_types()[1]
    motifs[:60] = 0
    fit = cluster.som(motifs, 6, metric="jaccard")
    present, assigned_prototypes = motifs[60:] > 0, fit.prototypes[0][fit.labels[60:]]
    overlap = np.minimum(present, assigned_prototypes).sum(axis=1) / np.maximum(
        present, assigned_prototypes
    ).sum(axis=1)
    assert fit.distances[60:] == pytest.approx(1 - overlap)
    assert set(fit.labels[:60]).isdisjoint(fit.labels[60:])


@pytest.mark.parametrize("seed", range(3))
def test_som_follows_data_type_with_higher_weight(seed):
    expression, motifs, expression_groups, motif_groups = make_two_data_types()
    for weights, groups in (([9, 1], expression_groups), ([1, 9], motif_groups)):
        fit = cluster.som([expression, motifs], 4, metric=TWO_METRICS, weights=weights, rng=seed)
        assert adjusted_rand_score(fit.labels, groups) > 0.95


def test_som_is_invariant_to_scale_translation_and_zero_weight_types():
    expression, motifs, *_ = make_two_data_types()
    labels = cluster.som([expression, motifs], 6, metric=TWO_METRICS).labels
    for transformed in (expression * 1e-9, expression + 1e8):
        assert (cluster.som([transformed, motifs], 6, metric=TWO_METRICS).labels == labels).all()
    zero_weight_fit = cluster.som([motifs, expression], 6, metric=TWO_METRICS[::-1], weights=[0, 1])
    assert (zero_weight_fit.labels == cluster.som(expression, 6).labels).all()


def test_som_orders_one_dimensional_grid_monotonically():
    fit = cluster.som(np.linspace(0, 1, 500), 7)
    assert fit.grid == (1, 7)
    assert len(set(np.sign(np.diff(fit.prototypes[0][:, 0])))) == 1
    assert fit.quantization_error == pytest.approx(1 / 28, rel=0.05)  # seven equal intervals


def test_som_ignores_missing_values():
    X, _, groups, _ = make_two_data_types()
    X[np.arange(len(X)), np.random.default_rng(1).integers(8, size=len(X))] = np.nan
    fit = cluster.som(X, 4)
    assert adjusted_rand_score(fit.labels, groups) == 1
    assert fit.distances == pytest.approx(nan_euclidean_distances(X, fit.prototypes[0]).min(axis=1))
    fit = cluster.som(X, 4, metric="correlation")
    observed = ~np.isnan(X[0])
    r = np.corrcoef(X[0, observed], fit.prototypes[0][fit.labels[0], observed])[0, 1]
    assert fit.distances[0] == pytest.approx(1 - r)


def test_som_depends_on_rng_but_not_on_n_jobs():
    X = np.random.default_rng(0).normal(size=(20_000, 12))
    X.flags.writeable = False
    serial, parallel, other_seed = (
        cluster.som(X, 100, n_steps=2000, rng=rng, n_jobs=n).labels
        for rng, n in ((1, 1), (1, 2), (2, 1))
    )
    assert (serial == parallel).all()
    assert (serial != other_seed).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 4, "grid": (2, 2)}, "not both"),
        ({"n_clusters": 0}, "n_clusters=0"),
        ({"grid": 4}, "rows, columns"),
        ({"grid": (2, 1.5)}, "must be an integer"),
        ({"metric": "precomputed"}, "needs coordinates"),
        ({"metric": TWO_METRICS}, "list of 2 matrices"),
        ({"weights": [1, 2]}, "several data types"),
        ({"learning_rate": 0.5}, "first, last"),
        ({"radius": (1, 0)}, "above 0"),
        ({"n_steps": 0}, "n_steps=0"),
    ],
)
def test_som_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        cluster.som(1 - np.eye(3), **options)


def test_som_rejects_all_missing_rows_and_oversized_grid():
    with pytest.raises(InputError, match="All values are missing in 1 row"):
        cluster.som([[1, 2], [np.nan, np.nan], [0, 1]], 2)
    with pytest.raises(LimitError, match="smaller grid"):
        cluster.som(np.eye(3), grid=(1000, 1000))
