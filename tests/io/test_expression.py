import datetime
import gzip

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import r_bridge
from biocv.core import InputError
from biocv.io import read_expression

ROWS = [
    ["gene", "role", "t0", "t1", "t2"],
    ["01", "kinase", "0.15", "-2", "1e-3"],
    ["NA", "β subunit", "", "1.25", "7"],
    ["1e5", "cyclin", "-0.5", "1200.5", ""],
]
VALUES = np.array([[0.15, -2, 0.001], [np.nan, 1.25, 7], [-0.5, 1200.5, np.nan]])


def assert_matches_rows(adata):
    assert_array_equal(adata.X, VALUES.T)
    assert adata.var_names.tolist() == ["01", "NA", "1e5"]
    assert adata.obs_names.tolist() == ["t0", "t1", "t2"]
    assert adata.var["role"].tolist() == ["kinase", "β subunit", "cyclin"]


def test_read_expression_parses_text_variants(write_variant):
    assert_matches_rows(read_expression(write_variant(ROWS)))


@pytest.mark.parametrize(
    "na", ["NA", "NaN", "nan", "#N/A", "n/a", "null", "-", "?", '"NA"', " NA "]
)
def test_read_expression_parses_missing_tokens(write_file, na):
    text = "\n".join("\t".join(cell or na for cell in row) for row in ROWS)
    assert_matches_rows(read_expression(write_file(text, "table.tsv.gz")))


def test_read_expression_selects_xlsx_worksheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A title"])
    workbook.active.append(ROWS[0])
    for row in ROWS[1:]:
        workbook.active.append([*row[:2], *(float(cell) if cell else None for cell in row[2:])])
    other = workbook.create_sheet("other")
    other.append(["A note"])
    workbook.save(path := tmp_path / "book.xlsx")
    assert_matches_rows(read_expression(path))
    other.append(["gene", "a"])
    other.append([datetime.date(2020, 3, 1), 2])
    workbook.save(path)
    with pytest.raises(InputError, match=r"'Sheet', 'other'.*sheet="):
        read_expression(path)
    assert read_expression(path, sheet="other").var_names.tolist() == ["1-Mar"]


def test_read_expression_reads_genes_in_columns(write_file):
    adata = read_expression(write_file("cell,batch,CD4,CD8\nc1,x,1,2\nc2,y,3,4\n"), genes="columns")
    assert adata.to_df().to_dict("list") == {"CD4": [1, 3], "CD8": [2, 4]}
    assert adata.obs["batch"].tolist() == ["x", "y"]


@pytest.mark.needs_r
@pytest.mark.parametrize(
    "call",
    [
        "write.table(m, p)",
        "write.table(m, p, sep = '\\t', quote = FALSE)",
        "write.csv(m, p)",
        "write.csv2(m, p)",
    ],
)
def test_read_expression_parses_r_output(tmp_path, call):
    names = "dimnames(m) <- list(c('SET', 'NA', '01'), c('t 0', 't1', 't2'))"
    path = tmp_path / "r.txt"
    r_bridge.run(f"function(m, p) {{ {names}; {call}; 0 }}", VALUES, str(path))
    adata = read_expression(path)
    assert_array_equal(adata.X, VALUES.T)
    assert [*adata.var_names, *adata.obs_names] == ["SET", "NA", "01", "t 0", "t1", "t2"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x"\n"a" 1\n"b" 2\n', {"x": [1, 2]}),
        ("x   y\na   1  2\nb   3  4\n", {"x": [1, 3], "y": [2, 4]}),
        ('"","gene","x"\n"1","a",1\n"2","b",2\n', {"x": [1, 2]}),
        ("x,y,gene\n1,2,a\n3,4,b\n", {"x": [1, 3], "y": [2, 4]}),
        ("gene,x,y\n,(log2),(log2)\na,1,2\nb,3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("gene,x\na,1\nb,\N{MINUS SIGN}2\n", {"x": [1, -2]}),
        ("gene,0,10\na,1,2\nb,3,4\n", {"0": [1, 3], "10": [2, 4]}),
        ("#gene\tx\na\t1\nb\t2\nTotal\t3\n", {"x": [1, 2]}),
        ('gene,note,x\na,"two\nlines, ""so""",1\nb,5" disk,2\n', {"x": [1, 2]}),
        (
            "Geneid\tChr\tStart\tEnd\tLength\tx\na\tI\t1\t9\t9\t1\nb\tII\t1\t9\t9\t2\n",
            {"x": [1, 2]},
        ),
        ("#1.2\n2\t1\nName\tDescription\tx\na\tna\t1\nb\tna\t2\n", {"x": [1, 2]}),
    ],
)
def test_read_expression_detects_layout(write_file, text, expected):
    table = read_expression(write_file(text)).to_df().T
    assert table.index.tolist() == ["a", "b"]
    assert table.to_dict("list") == expected


def test_read_expression_reads_treeview_weights(write_file):
    text = "YORF\tNAME\tGWEIGHT\tx\ty\nEWEIGHT\t\t\t1\t0.5\na\tA\t1\t3\t4\nb\tB\t2\t\t6\n"
    adata = read_expression(write_file(text, "table.pcl"))
    assert_array_equal(adata.X, [[3, np.nan], [4, 6]])
    assert adata.obs["EWEIGHT"].tolist() == [1, 0.5]
    assert adata.var["GWEIGHT"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,x\na,1\n\nb,2\na,3\n", "line 5: the gene name 'a' is repeated from line 2"),
        ("gene,x,y\na,1,2\nb,3\nc,4,5\n", "line 3: 2 cells, but the header has 3"),
        ("gene,x,y\na,1,2\nb,3,4,5\n", "line 3: 4 cells, but the header has 3"),
        ("gene,x\na,1\nb,low\nc,2\n", r"line 3: 'low' in column 'x'.*annotations=\['x'\]"),
        ("gene,x\na,1\nb,-Inf\nc,2\n", "line 3: '-Inf'"),
        ("gene,x\na,1\nb,1e999\nc,2\n", "line 3: '1e999'"),
        (
            "gene;x\na;1,234\nb;12\n",
            "line 2: '1,234' has either a decimal mark or a thousands separator",
        ),
        (
            "gene;x\na;12\nb;1.234\n",
            "line 3: '1.234' has either a decimal mark or a thousands separator",
        ),
        ("gene\tx\na\t0.5\nb\t1,5\n", "line 3: '1,5' has a comma"),
        ('gene,x,y\na,"1,234.5",1\nb,"2,000.1",2\n', "line 2: '1,234.5'"),
        ('gene,x\n"a,1\nb,2\n', "line 2: unterminated quote"),
        ("a,0.5,-1\nb,2,3\n", "line 1: no header was detected"),
        ("a,1.1,2.2,3.3\nb,2,3.5,1\n", "line 1: no header was detected"),
        ("a,kinase,1,2\nb,cyclin,4,3\n", "line 1: no header was detected"),
        ("x,y\n0.5,1\n0.7,2\n", "line 2: the rows start with values"),
        ("x,y,\na,1,2\nb,3,4\n", "column 3 is numeric but has no name"),
        ("gene,type\na,x\n", "no numeric sample column"),
        ("gene,x\n", "no rows of data"),
        ("\n\n", "is empty"),
        (b"gene,x\n\xe9,1\n", "line 2: this is not UTF-8"),
    ],
)
def test_read_expression_reports_cause_of_invalid_table(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_expression(write_file(text))


def test_read_expression_options_resolve_ambiguity(write_file):
    assert read_expression(write_file("gene;x\na;1,234\nb;12\n"), decimal=",").X.tolist() == [
        [1.234, 12]
    ]
    assert read_expression(write_file("a,0.5,-1\nb,2,3\n"), header=0).X.tolist() == [
        [0.5, 2],
        [-1, 3],
    ]
    assert read_expression(write_file("x,y\n0.5,1\n0.7,2\n"), names=0).var_names.tolist() == [
        "0.5",
        "0.7",
    ]
    assert read_expression(write_file("gene,p,x\na,1,2\nb,3,4\n"), annotations="p").X.tolist() == [
        [2, 4]
    ]
    path = write_file("gene,x\nb,1\na,2\nb,4\n")
    for repeats, expected in [
        ("mean", {"b": 2.5, "a": 2}),
        ("sum", {"b": 5, "a": 2}),
        ("number", {"b": 1, "a": 2, "b (2)": 4}),
    ]:
        assert read_expression(path, repeats=repeats).to_df().loc["x"].to_dict() == expected


@pytest.mark.parametrize(
    ("name", "n_genes", "n_samples"),
    [
        ("spellman_combined.txt", 6178, 77),
        ("spellman_cdc15_678x12.tsv", 678, 12),
        ("gasch_stress.tsv", 6152, 173),
        ("lee2002_binding.tsv", 536, 106),
        ("pbmc3k_counts_2000genes.tsv", 2000, 2638),
        ("cyano.txt", 90, 5),
        ("GSE42872_series_matrix.txt", 33297, 6),
        ("GSE285754_series_matrix.txt", 757, 18),
    ],
)
def test_read_expression_matches_pandas_on_real_tables(data_dir, name, n_genes, n_samples):
    adata = read_expression(data_dir / f"{name}.gz")
    assert adata.shape == (n_samples, n_genes)
    comment = "!" if name.startswith("GSE") else None
    table = pd.read_csv(data_dir / f"{name}.gz", sep="\t", index_col=0, comment=comment)
    assert adata.var_names.tolist() == table.index.astype(str).tolist()
    assert_allclose(adata.X.T, table[adata.obs_names], rtol=1e-12)


def test_read_expression_reads_real_annotations(data_dir, tmp_path):
    sheet = read_expression(data_dir / "spellman_CellCycle98.txt.gz")
    assert (sheet.n_vars, sheet.var_names[0]) == (800, "YAL022C")
    assert sheet.n_obs + sheet.var.shape[1] == 74 - 2  # the names, and one empty column
    assert sheet.var["Peak"].value_counts()["G1"] == 300
    assert any("'line 804'" in note for note in sheet.uns["reading_notes"])
    cdt = read_expression(data_dir / "spellman.cdt.gz")
    assert (cdt.shape, cdt.var_names[0], cdt.obs["AID"].iloc[0]) == ((60, 97), "YKR091W", "ARRY16X")
    geo = read_expression(data_dir / "GSE285754_series_matrix.txt.gz")
    assert set(geo.obs["ev treatment"]) == {"Yes", "No"}
    for adata in (sheet, cdt, geo):
        adata.write_h5ad(tmp_path / "stored.h5ad")


@pytest.fixture
def counts():
    X = sparse.csr_matrix(np.arange(12, dtype=np.float32).reshape(3, 4))
    obs = pd.DataFrame({"type": pd.Categorical(["a", "b", "a"])}, index=["c1", "c2", "c3"])
    pairs = {"distances": sparse.eye(3, format="csr")}
    return anndata.AnnData(
        X, obs, uns={"k": 1}, obsm={"X_pca": np.eye(3)}, obsp=pairs, layers={"counts": X}
    )


@pytest.mark.parametrize("file_format", ["h5ad", "zarr"])
def test_read_expression_reads_stores_with_and_without_matrices(tmp_path, counts, file_format):
    getattr(counts, f"write_{file_format}")(path := tmp_path / f"cells.{file_format}")
    assert_array_equal(read_expression(path).X.toarray(), counts.X.toarray())
    annotations_only = read_expression(path, matrices=False)
    assert (annotations_only.X, annotations_only.shape, annotations_only.uns["k"]) == (
        None,
        (3, 4),
        1,
    )
    assert "counts" not in annotations_only.layers
    assert annotations_only.obs["type"].tolist() == ["a", "b", "a"]
    assert_array_equal(annotations_only.obsm["X_pca"], annotations_only.obsp["distances"].toarray())


def test_read_expression_reads_10x_mtx_and_h5(tmp_path, write_file, counts):
    symbols, ids = ["A", "B", "A", "C"], ["E1", "E2", "E3", "E4"]
    with gzip.open(tmp_path / "s1_matrix.mtx.gz", "wb") as matrix:
        io.mmwrite(matrix, counts.X.T)
    write_file("c1\nc2\nc3\n", "s1_barcodes.tsv.gz")
    rows = [f"{id_}\t{symbol}\tGene Expression\n" for id_, symbol in zip(ids, symbols, strict=True)]
    write_file("".join(rows), "s1_features.tsv.gz")
    with h5py.File(tmp_path / "cells.h5", "w") as h5:
        arrays = {name: getattr(counts.X, name) for name in ("data", "indices", "indptr")}
        arrays |= {"shape": [4, 3], "barcodes": np.array(counts.obs_names, dtype="S")}
        for name, values in {"gene_names": symbols, "genes": ids}.items():
            arrays[name] = np.array(values, dtype="S")
        for name, values in arrays.items():
            h5[f"hg19/{name}"] = values
    for path in (tmp_path, tmp_path / "s1_matrix.mtx.gz", tmp_path / "cells.h5"):
        adata = read_expression(path)
        assert_array_equal(adata.X.toarray(), counts.X.toarray())
        assert adata.var_names.tolist() == ["A", "B", "A-1", "C"]


@pytest.mark.parametrize("name", ["a.h5ad", "a.h5", "a.xlsx", "a.zarr", "a.csv.gz"])
def test_read_expression_rejects_missing_and_corrupt_files(tmp_path, name):
    with pytest.raises(InputError, match="does not exist"):
        read_expression(tmp_path / name)
    (tmp_path / name).write_text("not that")
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_expression(tmp_path / name)
