import numpy as np
import pandas as pd
import pytest

import r_bridge

pytestmark = pytest.mark.needs_r

SPECIAL_STRINGS = [
    "NK/T",
    "S/G2",
    "01",
    "NA",
    "<b>",
    "γδ T",
    "细胞🧬",
    "",
    '"); stop("ran',
    "a\\b\n",
]


def test_run_preserves_matrix_layout():
    x = np.arange(6.0).reshape(2, 3)
    result = r_bridge.run("function(x) list(row = x[1, ], t = t(x), big = x > 2)", x)
    assert result["row"].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(result["t"], x.T)
    np.testing.assert_array_equal(result["big"], x > 2)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, "integer"),
        (2**40, "numeric"),
        (np.float32(0.5), "numeric"),
        (True, "logical"),
        ("a", "character"),
        (None, "NULL"),
        ([1, None], "integer"),
        ([1, 2.5], "numeric"),
        (range(3), "integer"),
        (np.array([]), "numeric"),
        (np.array([1], dtype=np.uint8), "integer"),
        (np.array(["a"]), "character"),
        ([np.ones(2), "a"], "list"),
        ({}, "list"),
        (pd.Series(["a"], dtype="category"), "factor"),
        (pd.DataFrame(), "data.frame"),
    ],
)
def test_run_converts_python_types_to_r_classes(value, expected):
    assert r_bridge.run("class", value).tolist() == [expected]


def test_run_passes_strings_verbatim_including_na():
    result = r_bridge.run(
        "function(x) list(x = x, na = is.na(x), n = nchar(x))", [*SPECIAL_STRINGS, None]
    )
    assert result["x"].tolist() == [*SPECIAL_STRINGS, None]
    assert result["na"].tolist() == [False] * len(SPECIAL_STRINGS) + [True]
    assert result["n"][:-1].tolist() == [len(text) for text in SPECIAL_STRINGS]


def test_run_decodes_latin1_strings():
    assert r_bridge.run("function(x) iconv(x, 'UTF-8', 'latin1')", "Müller")[0] == "Müller"


def test_run_converts_nan_to_na_without_modifying_input():
    x = np.array([1.0, np.nan, np.inf])
    original_bytes = x.tobytes()
    result = r_bridge.run("function(x) list(same = identical(x, c(1, NA, Inf)), x = x)", x)
    assert result["same"].item()
    np.testing.assert_array_equal(result["x"] + 1, x + 1)
    assert x.tobytes() == original_bytes


def test_run_round_trips_data_frame():
    n = len(SPECIAL_STRINGS)
    frame = pd.DataFrame(
        {
            "NK/T δ": pd.Categorical(
                [*SPECIAL_STRINGS[1:], None], categories=SPECIAL_STRINGS[::-1], ordered=True
            ),
            "count": pd.array([None, *range(1, n)], dtype="Int64"),
            "flag": pd.array([None] + [True] * (n - 1), dtype="boolean"),
            "value": [np.nan, *np.linspace(0, 1, n - 1)],
            "text": SPECIAL_STRINGS,
        },
        index=SPECIAL_STRINGS,
    )
    result = r_bridge.run(
        "function(d) list(d = d, levels = levels(d[[1]]), na = sum(is.na(d)))", frame
    )
    pd.testing.assert_frame_equal(result["d"], frame)
    assert result["levels"].tolist() == SPECIAL_STRINGS[::-1]
    assert result["na"].item() == 4


def test_run_returns_none_for_unsupported_r_types():
    assert r_bridge.run("function() list(sum, quote(a + b), globalenv(), NULL)") == [None] * 4


def test_run_rejects_values_that_r_cannot_represent():
    with pytest.raises(TypeError, match="set cannot be converted to R"):
        r_bridge.run("identity", {1})
    with pytest.raises(ValueError, match="NUL"):
        r_bridge.run("identity", "a\0b")
    with pytest.raises(ValueError, match="'a' is duplicated"):
        r_bridge.run("identity", pd.DataFrame({"x": [1, 2]}, index=["a", "a"]))
