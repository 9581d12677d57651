"""`tl.vote`."""

from collections import Counter

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import biocv as bcv
from biocv.core import InputError

TYPES = np.array(["NK/T", "01", "NA", "<b>", "all"], dtype=object)
KEYS = list("abcd")


def make_adata(**columns):
    obs = pd.DataFrame(columns)
    obs.index = pd.Index([f"cell{i}" for i in range(len(obs))])
    return ad.AnnData(np.zeros((len(obs), 1)), obs=obs)


def simulate_annotations(seed=0, n=400, missing=0.1):
    rng = np.random.default_rng(seed)
    truth = rng.choice(TYPES, n)
    columns = {key: np.where(rng.random(n) < 0.5, truth, rng.choice(TYPES, n)) for key in KEYS}
    columns["truth"] = truth
    return make_adata(**{k: np.where(rng.random(n) < missing, None, v) for k, v in columns.items()})


def find_top_labels(row):
    votes = Counter(row.dropna())
    return [label for label in votes if votes[label] == max(votes.values())]


@pytest.mark.parametrize("method", ["plurality", "majority"])
def test_vote_labels_match_direct_count(method):
    adata = simulate_annotations(missing=0.3)
    bcv.tl.vote(adata, KEYS, method=method)
    for _, row in adata.obs.iterrows():
        top, n_votes = find_top_labels(row[KEYS]), row[KEYS].count()
        agreement = (row[KEYS] == top[0]).sum() / n_votes if n_votes else np.nan
        assert row["biocv_vote_tied"] == (len(top) > 1)
        assert row["biocv_vote_agreement"] == pytest.approx(agreement, nan_ok=True)
        if len(top) == 1 and (method == "plurality" or agreement > 0.5):
            assert row["biocv_vote"] == top[0]
        else:
            assert pd.isna(row["biocv_vote"])


@pytest.mark.parametrize("seed", range(2))
def test_vote_scores_match_direct_computation(seed):
    adata = simulate_annotations(seed)
    result = bcv.tl.vote(adata, KEYS, truth="truth")
    labelled = adata.obs.dropna(subset="truth")
    parts = [(result.per_type.loc[name], cells) for name, cells in labelled.groupby("truth")]
    for scores, cells in [(result.overall.iloc[0], labelled), *parts]:
        is_correct = cells[KEYS].eq(cells["truth"], axis=0)
        tops = cells[KEYS].apply(find_top_labels, axis=1)
        credit = [
            (t in top) / max(len(top), 1) for t, top in zip(cells["truth"], tops, strict=True)
        ]
        assert scores["n"] == len(cells)
        assert scores["accuracy"] == pytest.approx(np.mean(np.equal(credit, 1)))
        assert scores["plurality"] == pytest.approx(np.mean(credit))
        assert scores["majority"] == pytest.approx(
            np.heaviside(is_correct.sum(axis=1) - 2, 0.5).mean()
        )
        assert scores["best"] == pytest.approx(is_correct.mean().max())
        assert scores["lower"] <= scores["majority"] <= min(scores["upper"], scores["plurality"])
        assert 0 <= scores["position"] <= 1
    is_correct = labelled[KEYS].eq(labelled["truth"], axis=0)
    assert result.annotators["accuracy"].tolist() == pytest.approx(is_correct.mean().tolist())
    table = result.accuracies.pivot(index="cell_type", columns="annotator", values="accuracy")
    assert table.to_numpy() == pytest.approx(
        is_correct.groupby(labelled["truth"]).mean().to_numpy()
    )
    expected = bcv.classifiers.diversity(is_correct, predictions=labelled[KEYS])
    assert result.diversity["value"].tolist() == pytest.approx(expected.tolist())
    assert f"{adata.n_obs - len(labelled)} cells have no true label" in result.notes[-1]


def test_multiclass_plurality_can_exceed_upper_bound():
    adata = make_adata(a=["T"], b=["T"], c=["B"], d=["NK"], e=["DC"], truth=["T"])
    result = bcv.tl.vote(adata, list("abcde"), truth="truth")
    assert result.overall.loc["all", ["accuracy", "upper"]].tolist() == [1, 0]
    assert "always" in result.diversity.loc["q_statistic", "reason"]


def test_vote_is_invariant_to_order_and_axis():
    adata = simulate_annotations()
    other = adata[::-1].copy().T
    result, reversed_result = (
        bcv.tl.vote(adata, KEYS, truth="truth"),
        bcv.tl.vote(other, KEYS[::-1], truth="truth"),
    )
    assert adata.obs["biocv_vote"].tolist() == other.var["biocv_vote"].tolist()[::-1]
    pd.testing.assert_frame_equal(
        result.per_type.sort_index(), reversed_result.per_type.sort_index()
    )


def test_vote_matches_labels_across_dtypes_and_applies_mask():
    adata = make_adata(a=[1, -1, 2], b=[1, np.nan, 2], c=pd.Categorical(["1", "-1", "2"]))
    result = bcv.tl.vote(adata, list("abc"), mask=np.array([True, True, False]))
    assert adata.obs["biocv_vote"].tolist() == ["1", "-1", np.nan]
    assert result.cells["agreement"].tolist() == [1, 1]
    assert result.annotators["coverage"].tolist() == [1, 0.5, 1]
    assert result.annotators["agrees"].tolist() == [1, 1, 1]


def test_vote_notes_annotator_with_disjoint_labels():
    result = bcv.tl.vote(
        make_adata(a=["T", "B"], b=["T", "B"], leiden=["0", "1"]), ["a", "b", "leiden"]
    )
    assert "'leiden' shares no label" in result.notes[0]


@pytest.mark.parametrize("truth", [None, "truth"])
def test_vote_round_trips_through_h5ad(tmp_path, truth):
    adata = simulate_annotations()
    adata.obs = adata.obs.apply(lambda c: c.astype(pd.CategoricalDtype(TYPES)))
    result = bcv.tl.vote(adata, KEYS, truth=truth)
    adata.write_h5ad(tmp_path / "a.h5ad")
    loaded = bcv.tl.load(ad.read_h5ad(tmp_path / "a.h5ad"), "biocv_vote")
    assert repr(loaded) == repr(result)
    for name in ["cells", *(["per_type", "accuracies", "diversity"] if truth else [])]:
        assert getattr(loaded, name).to_csv() == getattr(result, name).to_csv()


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (["a", "a"], {}, "at least two"),
        (["a", "x"], {}, "'x' is not a column"),
        (["a", "b"], {"truth": "other"}, "match none"),
        (["a", "b"], {"method": "borda"}, "method='borda'"),
        (["a", "b"], {"out": "other"}, "already has 'other'"),
    ],
)
def test_vote_rejects_invalid_input_without_writing(keys, options, message):
    adata = make_adata(a=["T", "B"], b=["T", "T"], other=["T cell", "B cell"])
    with pytest.raises(InputError, match=message):
        bcv.tl.vote(adata, keys, **options)
    assert list(adata.obs) == ["a", "b", "other"]
    assert not adata.uns


def test_vote_does_not_score_placeholders_as_true_classes():
    labels = ["T", "B", "T", "B"]
    obs = pd.DataFrame({"a": labels, "b": labels, "truth": ["T", "B", "Unknown", "todo"]})
    adata = ad.AnnData(obs=obs.rename(index=str))
    result = bcv.tl.vote(adata, ["a", "b"], truth="truth")
    assert result.overall.loc["all", ["n", "accuracy"]].tolist() == pytest.approx([3, 2 / 3])
    assert "No annotator uses the true labels 'todo'" in result.notes[0]
    result = bcv.tl.vote(adata, ["a", "b"], truth="truth", placeholders=["Unknown", "todo"])
    assert result.per_type["accuracy"].to_dict() == {"T": 1, "B": 1}
