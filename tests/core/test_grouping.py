import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.core import (
    align_observations,
    as_grouping,
    as_partitions,
    encode_labels,
    find_unique_partitions,
    relabel_by_size,
)


@pytest.mark.parametrize(
    ("labels", "codes", "names"),
    [
        (np.array([5, -1, 5, 9]), [1, 0, 1, 2], [-1, 5, 9]),
        (np.array([10**12, 0]), [1, 0], [0, 10**12]),
        ([1.0, np.nan, 3.0], [0, -1, 1], [1.0, 3.0]),
        (["NA", np.nan, "01", None], [1, -1, 0, -1], ["01", "NA"]),
        (pd.Categorical(["b", None, "c"], categories=["c", "a", "b"]), [1, -1, 0], ["c", "b"]),
        (np.ma.array([4, 9], mask=[0, 1]), [0, -1], [4]),
        (pd.Series([2, None], dtype="Int64"), [0, -1], [2]),
        (np.array([-128, 127], dtype=np.int8), [0, 1], [-128, 127]),
    ],
)
def test_encode_labels_returns_codes_and_distinct_labels(labels, codes, names):
    actual_codes, actual_names = encode_labels(labels)
    assert (actual_codes.tolist(), actual_names.tolist()) == (codes, names)


def test_as_grouping_gives_same_sets_for_every_input_type():
    sets = {"x": {"a", "b"}, "y": {"c"}}
    frame = pd.DataFrame({"x": [1, 1, 0], "y": [0, 0, 1]}, index=list("abc"))
    pairs = pd.DataFrame({"source": list("xxyy"), "target": list("abcc")})
    for clustering in (sets, frame, pairs, pd.Series(list("xxy"), index=list("abc"))):
        assert as_grouping(clustering).to_sets() == sets
        assert as_grouping(clustering).kind == "hard"


def test_as_grouping_infers_kind_and_rejects_invalid_memberships():
    assert as_grouping(sparse.csr_array([[1, 1], [0, 1]])).kind == "overlapping"
    assert as_grouping([[0.5, 0.5], [0, 1]]).kind == "soft"
    with pytest.raises(bcv.InputError, match="mallows"):
        _ = as_grouping([[1, 1], [0, 1]]).codes
    with pytest.raises(bcv.InputError, match="row 1"):
        as_grouping([[1, 0], [2, 0]])


def test_align_observations_keeps_zero_rows_and_drops_unlabelled_rows():
    labels = pd.Series([1, 1, 2, None], index=list("abcd"))
    assert align_observations(labels, {"s": ["a", "c", "d"]})[0].objects.tolist() == ["a", "c"]
    table = pd.DataFrame({"s": [1, 0, 1]}, index=list("cba"))
    a, b = align_observations(labels, table)
    assert a.objects.tolist() == b.objects.tolist() == ["a", "b", "c"]
    assert b.to_frame()["s"].tolist() == [1, 0, 1]


def test_align_observations_errors_name_the_cause():
    with pytest.raises(bcv.InputError, match="has length 3; expected 2"):
        align_observations([1, 2], [1, 2, 3])
    with pytest.raises(bcv.InputError, match=r"in common.*'a'.*'z'"):
        align_observations(pd.Series({"a": 1}), pd.Series({"z": 1}))
    with pytest.raises(bcv.InputError, match="duplicate names: 'a'"):
        align_observations(pd.Series([1, 2], index=["a", "a"]), pd.Series({"a": 1}))


def test_align_observations_matches_sets_of_row_indices_to_unnamed_labels():
    a, b = align_observations([7, 7, 8, 8], {"s": [3, 0], "t": [3]})
    assert a.codes.tolist() == [0, 1]
    assert b.to_sets() == {"s": {0, 3}, "t": {3}}


def test_as_partitions_aligns_by_name():
    partitions = as_partitions([pd.Series({"a": 1, "b": 2}), pd.Series({"c": "x", "a": "y"})])
    assert partitions.objects.tolist() == ["a", "b", "c"]
    assert partitions.codes.tolist() == [[0, 1, -1], [1, -1, 0]]


def test_find_unique_partitions_ignores_relabelling():
    unique_rows, inverse = find_unique_partitions(
        np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0]], dtype=np.int32)
    )
    assert (unique_rows.tolist(), inverse.tolist()) == ([0, 1], [0, 1, 0])


def test_relabel_by_size_numbers_largest_cluster_first():
    assert relabel_by_size(np.array([0, 1, 1, -1])).tolist() == [1, 0, 0, -1]
