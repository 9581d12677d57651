"""from_r/make_containers.R wrote the containers, and what R's accessors return for them."""

import gzip
import json
import lzma
from compression import zstd
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
import r_bridge
from biocv.core import InputError
from biocv.io import read_expression, read_r_table

FIXTURES = Path(__file__).with_name("from_r")
CONTAINERS = [
    "seurat_v3",
    "seurat_v4",
    "seurat_v5",
    "seurat_split",
    "seurat_interleaved",
    "sce_full",
]


def read_fixture(name, **options):
    return read_expression(FIXTURES / f"{name}.rds", **options)


def read_expected(name):
    return json.loads(lzma.decompress((FIXTURES / f"{name}.json.xz").read_bytes()))


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def get_notes(adata):
    return " ".join(adata.uns["reading_notes"])


@pytest.fixture
def save_in_r(tmp_path):
    def save_value(code, options=""):
        path = tmp_path / "value.rds"
        call = f"saveRDS({{ {code} }}, path, {options})"
        if options == "ascii = NA":  # hexadecimal floats; R 4.5's saveRDS() rejects this option
            call = f"writeBin(serialize({{ {code} }}, NULL, {options}), path)"
        r_bridge.run(f"function(path) {call}", str(path))
        return path

    return save_value


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_equals_r_accessors(name, tmp_path):
    read_fixture(name).write_h5ad(tmp_path / "copy.h5ad")
    expected = read_expected(name)
    for adata in read_fixture(name), anndata.read_h5ad(tmp_path / "copy.h5ad"):
        assert adata.obs_names.tolist() == expected["cells"]
        assert adata.var_names.tolist() == expected["genes"]
        matrices = {"X": adata.X, **adata.layers, **adata.obsm, **adata.obsp}
        for key, values in expected["matrices"].items():
            np.testing.assert_allclose(to_dense(matrices[key]), values, rtol=1e-13, err_msg=key)
        columns = adata.obs.astype(object).where(adata.obs.notna(), None).to_dict("list")
        assert columns == expected["columns"]
        for key, levels in expected["levels"].items():
            assert adata.obs[key].cat.categories.tolist() == levels
            assert adata.obs[key].cat.ordered == (key in expected["ordered"])


@pytest.mark.parametrize(
    ("name", "columns"),
    [("seurat_v3", slice(4)), ("seurat_v5", slice(4)), ("seurat_split", slice(1, 5))],
)
def test_default_space_is_the_dims_of_find_neighbors(name, columns):
    from sklearn.metrics import silhouette_score

    adata, expected = read_fixture(name), read_expected(name)
    coordinates = np.array(expected["matrices"]["X_pca"])[:, columns]
    score = silhouette_score(coordinates, expected["columns"]["type"])
    assert bcv.tl.silhouette(adata, "type").score == pytest.approx(score)
    graph = np.array(expected["matrices"]["RNA_snn"])
    np.testing.assert_allclose(adata.obsp["connectivities"].toarray(), graph - np.eye(60))


def test_notes_name_what_was_left_out():
    notes = get_notes(read_fixture("seurat_v4"))
    assert "'scale.data'" in notes and "'ADT'" in notes
    assert "'counts.a', 'counts.b' were joined" in get_notes(read_fixture("seurat_split"))
    notes = get_notes(read_fixture("sce_full"))
    assert "'other'" in notes and "'spikes'" in notes


def test_assay_selects_the_values():
    counts = np.array(read_expected("seurat_v5")["matrices"]["counts"])
    np.testing.assert_array_equal(
        read_fixture("seurat_v5", assay="ADT").X.toarray(), counts[:, 3:6]
    )
    np.testing.assert_array_equal(read_fixture("sce_full", assay="other").X.toarray(), counts)
    with pytest.raises(InputError, match="'RNA', 'ADT'"):
        read_fixture("seurat_v5", assay="SCT")


def test_unnormalized_object_has_counts_in_x():
    adata = read_fixture("seurat_counts")
    assert adata.X.toarray().tolist() == read_expected("seurat_v4")["matrices"]["counts"]
    assert "counts" not in adata.layers and "neighbors" not in adata.uns


def test_integrated_assay_gets_counts_in_raw():
    adata, counts = (
        read_fixture("seurat_integrated"),
        read_expected("seurat_v4")["matrices"]["counts"],
    )
    np.testing.assert_allclose(adata.X.toarray(), np.log1p(counts)[:, :20])
    assert adata.raw.X.toarray().tolist() == counts


def test_object_without_graph_keeps_the_integrated_space():
    adata = read_fixture("seurat_subset")
    result = bcv.tl.sweep(adata, method="leiden", resolutions=[0.5])
    assert (result.params["use"], result.params["n_features"]) == ("obsm.X_pca_integrated", 3)
    np.testing.assert_array_equal(adata.obsm["X_pca_integrated"], adata.obsm["X_pca"][:, :3])


def test_assay_of_some_cells_selects_those_cells():
    adata, expected = read_fixture("seurat_sketch"), read_expected("seurat_v5")
    assert adata.obs_names.tolist() == expected["cells"][10:40]
    assert adata.X.toarray().tolist() == expected["matrices"]["counts"][10:40]
    assert "30 cells are not in the assay 'sketch'" in get_notes(adata)


def test_delayed_assay_is_refused_by_name_unless_matrices_are_skipped():
    with pytest.raises(InputError, match=r"assay 'counts' has the class DelayedMatrix.*dgCMatrix"):
        read_fixture("sce_delayed")
    assert read_fixture("sce_delayed", matrices=False).shape == (60, 60)


def test_readers_do_not_start_r(monkeypatch):
    monkeypatch.delattr(r_bridge, "run")
    assert read_fixture("sce").shape == (12, 10)
    assert read_r_table(FIXTURES / "seurat_v5.rds")["type"].tolist()[:3] == ["T", "NA", "γδ"]


def test_invalid_files_are_refused(tmp_path):
    content, path = lzma.decompress((FIXTURES / "seurat_v5.rds").read_bytes()), tmp_path / "a.rds"
    for length in range(20, len(content), len(content) // 20):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"a\.rds is truncated"):
            read_expression(path)
    path.write_bytes(gzip.compress(b"RDX3\n" + content))  # the header of save()
    with pytest.raises(InputError, match="not written by saveRDS"):
        read_expression(path)
    with pytest.raises(InputError, match="class list; expected a Seurat object"):
        read_fixture("wgcna")


def test_zstd_compression_is_read(tmp_path):
    content = lzma.decompress((FIXTURES / "seurat_v5.rds").read_bytes())
    (tmp_path / "a.rds").write_bytes(zstd.compress(content))
    assert read_expression(tmp_path / "a.rds").shape == (60, 60)


@pytest.mark.needs_r
@pytest.mark.parametrize(
    "conversion",
    [
        "x",
        "as.data.frame(x)",
        "Matrix::Matrix(x, sparse = FALSE)",
        "Matrix::Matrix(x, sparse = TRUE)",
        "as(Matrix::Matrix(x, sparse = TRUE), 'TsparseMatrix')",
        "as(Matrix::Matrix(x, sparse = TRUE), 'RsparseMatrix')",
    ],
)
def test_matrix_is_read_with_genes_in_rows(save_in_r, conversion):
    path = save_in_r(
        "x <- matrix(c(0L, 1L, NA, 3L, 0L, 5L), 2, dimnames = list(c('a', 'b'), 7:9)); "
        + conversion
    )
    expected = pd.DataFrame([[0, 1], [np.nan, 3], [0, 5]], list("789"), list("ab"), dtype=float)
    for genes, frame in {"rows": expected, "columns": expected.T}.items():
        adata = read_expression(path, genes=genes)
        actual = pd.DataFrame(to_dense(adata.X), adata.obs_names, adata.var_names)
        pd.testing.assert_frame_equal(actual, frame)


@pytest.mark.needs_r
@pytest.mark.parametrize(
    "options",
    ["ascii = TRUE", "ascii = NA", "compress = FALSE", "compress = 'bzip2'", "version = 2"],
)
def test_table_is_read_past_code_in_each_format(save_in_r, options):
    path = save_in_r(
        r"""
        text <- c("caf\xe9", "a \"b\"?\n", NA, ""); Encoding(text) <- "latin1"
        table <- data.frame(text, number = c(0.5, NA, -Inf, 1e5),
          id = as.character(c(1, 2.5, NA, 1e5)),
          day = as.Date("2020-03-01") + c(0:2, NA), level = addNA(c("x", NA, "y", "x")))
        code <- list(stats::lm, sum, y ~ x, new.env(), as.raw(200), 1i, asNamespace("base"),
          methods::new("externalptr"), (function(promise) environment())(stop("evaluated")))
        attributes(table) <- c(list(code = code), attributes(table))
        table""",
        options,
    )
    table = read_r_table(path)
    assert table.astype(object).where(table.notna(), None).to_dict("list") == {
        "text": ["café", 'a "b"?\n', None, ""],
        "number": [0.5, None, -np.inf, 1e5],
        "id": ["1", "2.5", None, "1e+05"],
        "day": ["2020-03-01", "2020-03-02", "2020-03-03", None],
        "level": ["x", None, "y", "x"],
    }
