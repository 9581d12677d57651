"""Files that are laid out as their producers specify."""

import gzip
import pickle
import shutil
import sys
import warnings

import anndata
import flowio
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.cli._input import _join_label_file
from biocv.core import InputError

INTERPROSCAN_MATCH = f"\t{'a1' * 16}\t196\tPfam\tPF01486\tK-box\t89\t164\t2E-9\tT\t04-11-2025"
PANGLAODB = (
    "species\tofficial gene symbol\tcell type\tgene type\n"
    "Mm Hs\tMS4A1\tB cells\tcoding\nHs\tFCER2\tB cells\tcoding\nMm\tFCER2A\tB cells\tcoding\n"
)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.gmx", "S\tT\n\t\na\tb\nc\td\n", {"S": {"a", "c"}, "T": {"b", "d"}}),
        ("a.gmx", "S 1\nEarly response, human\na\nb\n", {"S 1": {"a", "b"}}),
        ("a.gmx", "S\tT\nna\tna\na\tb\n" + "c\n" * 50, {"S": {"a", "c"}, "T": {"b"}}),
        (
            "a.gpad",
            "!gpa-version: 1.1\n"
            + "DB\ta\tenables\tGO:0000001\tPMID:1\tECO:0000314\t\t\t20200101\tDB\n" * 50
            + "DB\tb\tenables\tGO:0000002\tPMID:1\tECO:0000314\t\t562\t20200101\tDB\tx(y)\tk=v\n",
            {"GO:0000001": {"a"}, "GO:0000002": {"b"}},
        ),
        (
            "a.tsv",
            f"a{INTERPROSCAN_MATCH}\nb{INTERPROSCAN_MATCH}\t-\t-\t-\t-\nc{INTERPROSCAN_MATCH}"
            "\tIPR002487\tK-box\tGO:0000001(InterPro)|GO:0000002(InterPro,PANTHER)\t-\n",
            {"GO:0000001": {"c"}, "GO:0000002": {"c"}},
        ),
        (
            "a.tsv",
            "a\tGO:0000001(InterPro)|GO:0000002(PANTHER)\nb\tGO:0000001(InterPro)\n",
            {"GO:0000001": {"a", "b"}, "GO:0000002": {"a"}},
        ),
    ],
)
def test_read_groups_follows_specification(write_file, name, text, expected):
    assert bcv.io.read_groups(write_file(text, name)).to_sets() == expected


def test_read_groups_counts_panglaodb_marker_in_both_species(write_file):
    path = write_file(PANGLAODB, "markers.tsv")
    assert bcv.io.read_groups(path, taxon="Hs").to_sets() == {"B cells": {"MS4A1", "FCER2"}}
    assert bcv.io.read_groups(path, taxon="Mm").to_sets() == {"B cells": {"MS4A1", "FCER2A"}}
    with pytest.raises(InputError, match="several species"):
        bcv.io.read_groups(path)


@pytest.mark.parametrize(
    "text",
    [
        "Protein.Group\tGenes\tN.Sequences\tN.Proteotypic.Sequences\ta.raw\tb.raw\n"
        "P1\tA\t3\t2\t10\t20\nP2\tB\t5\t5\t30\t40\n",
        "Protein IDs\tMajority protein IDs\tPeptide counts (all)\tIntensity a\tLFQ intensity a\t"
        "LFQ intensity b\tReverse\tid\nP1\tP1\t3;2\t7\t10\t20\t\t0\nP2\tP2\t4\t8\t30\t40\t\t1\n"
        "REV__P3\tREV__P3\t1\t9\t50\t60\t+\t2\n",
        "Protein\tProtein Probability\ta Spectral Count\ta Intensity\ta MaxLFQ Intensity\t"
        "b MaxLFQ Intensity\nP1\t1.0\t3\t7\t10\t20\nP2\t0.9\t4\t8\t30\t40\n",
    ],
    ids=["DIA-NN", "MaxQuant", "FragPipe"],
)
def test_read_expression_reads_only_intensities_of_protein_tables(write_file, text):
    adata = bcv.io.read_expression(write_file(text, "proteins.tsv"))
    assert (adata.var_names.tolist(), adata.X.tolist()) == (["P1", "P2"], [[10, 30], [20, 40]])
    assert adata.uns["biocv_modality"] == "proteomics"


def test_label_file_has_decimal_commas_but_subcluster_labels_stay_text(write_file):
    rows = "".join(f"{index};3,{index % 2};{index},25\n" for index in range(20))
    adata = anndata.AnnData(np.zeros((20, 1)))
    _join_label_file(adata, write_file(f"barcode;cluster;percent.mt\n{rows}"), "obs", [])
    assert adata.obs["percent.mt"].tolist() == [index + 0.25 for index in range(20)]
    assert set(adata.obs["cluster"]) == {"3,0", "3,1"}


def test_read_expression_decodes_loom_text(tmp_path):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"] = np.ones((1, 2))
        file["row_attrs/Gene"] = np.array([b"R&D"])
        file["col_attrs/CellID"] = np.array([b"na&#239;ve", "é".encode()])
    adata = bcv.io.read_expression(tmp_path / "a.loom")
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (["naïve", "é"], ["R&D"])


def test_read_expression_reads_annotations_of_old_h5ad(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.ones((2, 1))
        file["obs"] = np.array([("c0", 1), ("c1", 0)], [("index", "S2"), ("louvain", "i1")])
        file["var"] = np.array([("a",)], [("index", "S1")])
        file["uns/louvain_categories"] = np.array([b"T", b"B"])
    adata = bcv.io.read_expression(tmp_path / "old.h5ad", matrices=False)
    assert adata.X is None and adata.obs["louvain"].to_dict() == {"c0": "B", "c1": "T"}


@pytest.mark.parametrize("base_directory", [".", "a.zarr"])
def test_read_expression_reads_zipped_zarr(tmp_path, base_directory):
    anndata.AnnData(np.eye(2)).write_zarr(tmp_path / "a.zarr")
    root = tmp_path / "a.zarr" if base_directory == "." else tmp_path
    path = shutil.make_archive(str(tmp_path / "b.zarr"), "zip", root, base_directory)
    assert bcv.io.read_expression(path).X.tolist() == [[1, 0], [0, 1]]


def test_read_expression_compensates_fcs(tmp_path):
    expected = np.array([[1.0, 100, 0], [2, 0, 200], [3, 50, 50]])
    observed = expected @ np.array([[1, 0, 0], [0, 1, 0.25], [0, 0.5, 1]])
    with (tmp_path / "a.fcs").open("wb") as file:
        spillover = {"spillover": "2,FL2,FL1,1,0.5,0.25,1"}  # not in the order of the channels
        flowio.create_fcs(
            file, observed.ravel().tolist(), ["Time", "FL1", "FL2"], ["", "CD3", "CD19"], spillover
        )
    adata = bcv.io.read_expression(tmp_path / "a.fcs")
    assert adata.var_names.tolist() == ["Time", "CD3", "CD19"]
    np.testing.assert_allclose(adata.X, expected, atol=1e-4)


def test_read_expression_aligns_modalities_of_h5mu(tmp_path):
    rna = anndata.AnnData(np.eye(3), pd.DataFrame({"leiden": [*"xyz"]}, [*"abc"]))
    atac = anndata.AnnData(np.ones((2, 1)), pd.DataFrame({"is_good": [True, False]}, [*"ca"]))
    atac.obsm["X_lsi"] = np.array([[3.0], [1.0]])
    with warnings.catch_warnings(action="ignore"):
        container = mudata.MuData({"atac": atac, "rna": rna})
        container.obs["leiden"] = container.obs_names.str.upper()
        container.obsp["connectivities"] = sparse.diags(
            [{"a": 1.0, "b": 2.0, "c": 3.0}[name] for name in container.obs_names], format="csr"
        )
        container.write(tmp_path / "a.h5mu")
    adata = bcv.io.read_expression(tmp_path / "a.h5mu")
    assert adata.X.tolist() == np.eye(3).tolist()
    assert (adata.obs["leiden"].tolist(), adata.obs["rna:leiden"].tolist()) == ([*"ABC"], [*"xyz"])
    assert adata.obsp["connectivities"].diagonal().tolist() == [1, 2, 3]
    np.testing.assert_array_equal(adata.obsm["atac:X_lsi"].ravel(), [1, np.nan, 3])
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert bcv.io.read_expression(tmp_path / "a.h5mu", assay="atac").obs_names.tolist() == [*"ca"]
    with pytest.raises(InputError, match="'atac', 'rna'"):
        bcv.io.read_expression(tmp_path / "a.h5mu", assay="protein")


def test_read_expression_names_missing_extra(write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "readfcs", None)
    with pytest.raises(InputError, match=r"biocv\[fcs\]"):
        bcv.io.read_expression(write_file(b"FCS3.1", "a.fcs"))


@pytest.mark.parametrize("reader", [bcv.io.read_expression, bcv.io.read_labels, bcv.io.read_groups])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"PAR1\x15\x04\0", "Parquet"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (pickle.dumps([1]), "pickle"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3", mtime=0), "R workspace"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), r"Add \.gz"),
        (b"\1\2\0\0\7\7", "binary file of unknown format"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(7),
)
def test_readers_name_binary_format(write_file, reader, content, expected):
    with pytest.raises(InputError, match=expected):
        reader(write_file(content, "data.bin"))
