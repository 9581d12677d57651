"""The structure verdict on simulated data whose true structure is known."""

import numpy as np
import pytest
from anndata import AnnData

import biocv as bcv


def run_validation(X, axis):
    options = {"n_replicates": 0, "markers": False}
    if axis == "obs":
        return bcv.tl.validate(AnnData(X), resolutions=[0.5, 1], **options)
    return bcv.tl.validate(
        AnnData(X.T), axis="var", n_clusters=range(2, 7), n_restarts=5, **options
    )


@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.parametrize("length", [1, 3, 10])
def test_validate_finds_no_structure_in_one_gaussian(axis, length):
    X = np.random.default_rng(length).normal(size=(500, 10)) * ([length] + [1] * 9)
    result = run_validation(X, axis)
    assert result.structure == "none"
    assert ("1 cluster of" if axis == "obs" else "segmentation") in result.verdict["Recommended"]


def test_validate_distinguishes_weak_high_dimensional_modules_from_noise():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 300))
    modules = noise + 0.25 * rng.normal(size=(6, 300))[np.arange(400) % 6]
    assert run_validation(noise, "var").structure == "none"
    assert run_validation(modules, "var").structure != "none"


@pytest.mark.parametrize("seed", [50, 51, 52])
def test_validate_finds_no_structure_in_elongated_wide_gaussian(seed):
    X = np.random.default_rng(seed).normal(size=(200, 300)) * ([5] + [1] * 299)
    assert run_validation(X, "obs").structure == "none"


def test_validate_finds_no_structure_in_standardised_gaussian():
    X = np.random.default_rng(0).normal(size=(500, 10)) * ([8] + [1] * 9)
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    assert run_validation(X, "var").structure == "none"


@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.parametrize("shape", ["uniform", "trajectory"])
def test_validate_never_grades_continuum_as_clear(axis, shape):
    rng = np.random.default_rng(0)
    X = rng.random((600, 6))
    if shape == "trajectory":
        X = np.sin(X[:, :1] * np.arange(1, 7) + np.arange(6)) + 0.05 * rng.normal(size=X.shape)
    assert run_validation(X, axis).structure != "clear"
