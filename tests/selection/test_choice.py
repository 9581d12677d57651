"""The choice among candidates: its Monte Carlo error, and the weight of a single cluster."""

from types import SimpleNamespace

import numpy as np
import pytest

import biocv as bcv
from biocv.selection._evaluation import CandidateEvaluation, extend_perturbation
from biocv.selection._recommendation import WeightedConsensus, is_choice_uncertain
from biocv.stability import Perturbation

COARSE, FINE = np.arange(120, dtype=np.int32) // 60, np.arange(120, dtype=np.int32) // 20


def make_evaluation(codes, agreement):
    stability = SimpleNamespace(agreement=np.array(agreement), score=np.mean(agreement))
    return SimpleNamespace(
        codes=codes, grades=None, silhouette=0.2, stability=stability, has_stable_structure=False
    )


@pytest.mark.parametrize("by_weight", [False, True])
@pytest.mark.parametrize(
    ("rival_codes", "rival_agreement", "expected"),
    [
        (FINE, [0.6, 1.0] * 5, True),  # a lead of 0.01, with a standard error of 0.06
        (FINE, [0.8] * 10, False),  # the same lead without error
        (FINE, [0.1, 0.5] * 5, False),  # the same error, with a lead of 0.5
        (COARSE, [0.6, 1.0] * 5, False),  # a tie between equal partitions
    ],
)
def test_choice_is_uncertain_only_in_a_tie_between_different_partitions(
    rival_codes, rival_agreement, expected, by_weight
):
    evaluations = [
        make_evaluation(COARSE, [0.81] * 10),
        make_evaluation(rival_codes, rival_agreement),
    ]
    assert is_choice_uncertain(evaluations, by_weight=by_weight) is expected


@pytest.mark.parametrize(("n", "expected"), [(100, 30), (15_000, 20), (30_000, None)])
def test_additional_resamples_are_limited_by_size(n, expected):
    extended = extend_perturbation(Perturbation(n_replicates=10), n)
    assert (extended and extended.n_replicates) == expected


@pytest.mark.parametrize(("n_replicates", "expected"), [(None, 30), (10, 10)])
def test_only_the_default_number_of_resamples_is_extended(monkeypatch, n_replicates, expected):
    monkeypatch.setattr("biocv.selection._validate.is_choice_uncertain", lambda *_, **__: True)
    X = np.random.default_rng(0).normal(size=(120, 5)) + 10 * COARSE[:, None]
    result = bcv.selection.validate(X, resolutions=[0.1, 1], n_replicates=n_replicates)
    assert result.params["n_replicates"] == expected
    assert set(result.replicates.groupby("candidate").size()) == {expected}
    assert any(f"from {expected} subsamples" in note for note in result.notes)


def test_clear_choice_takes_ten_resamples():
    X = np.random.default_rng(0).normal(size=(120, 5)) + 10 * COARSE[:, None]
    assert bcv.selection.validate(X).params["n_replicates"] == 10


@pytest.mark.parametrize(
    ("structure", "recovery", "expected_clusters"),
    [("clear", 0.9, 2), ("weak", 0.9, 2), ("weak", 0.5, 1), ("none", 0.9, 1)],
)
def test_single_cluster_does_not_outweigh_a_stable_supported_candidate(
    structure, recovery, expected_clusters
):
    def make_graded_evaluation(structure, score, recovery):
        stability = SimpleNamespace(score=score, mean_recovery=np.full(2, recovery))
        return CandidateEvaluation(
            COARSE, None, SimpleNamespace(structure=structure), None, stability, 0.2
        )

    # The first candidate is more stable, and its only boundary was merged as unsupported.
    consensus = WeightedConsensus.from_evaluations(
        [
            make_graded_evaluation("none", 1.0, 1.0),
            make_graded_evaluation(structure, 0.8, recovery),
        ],
        [COARSE * 0, COARSE],
    )
    best = consensus.compute_support(consensus.partitions).argmax()
    assert consensus.partitions[best].max() + 1 == expected_clusters
