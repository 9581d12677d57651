"""Tests of the readers on files written by third-party programs."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

import biocv as bcv
from biocv.core import InputError

FIXTURE_DIRECTORY = Path(__file__).parent
COUNTS = np.array([[1, 0], [0, 2], [3, 4]])
FEATURES = "E1\tA\tGene Expression\nE2\tB\tGene Expression\nP1\tCD3\tAntibody Capture\n"


def to_gene_term_pairs(groups):
    return {(gene, term) for term, genes in groups.to_sets().items() for gene in genes}


@pytest.mark.parametrize(
    ("prefix", "extension", "name"),
    [
        ("", ".gz", "features"),  # Cell Ranger
        ("", "", "features"),  # STARsolo
        ("GSM1_", ".gz", "features"),  # GEO
        ("GSM1_", ".gz", "genes"),
    ],
)
def test_read_expression_reads_10x_directories(tmp_path, write_file, prefix, extension, name):
    with (gzip.open if extension else open)(
        tmp_path / f"{prefix}matrix.mtx{extension}", "wb"
    ) as matrix:
        io.mmwrite(matrix, sparse.coo_array(COUNTS))
    write_file(FEATURES, f"{prefix}{name}.tsv{extension}")
    write_file("c1\nc2\n", f"{prefix}barcodes.tsv{extension}")
    adata = bcv.io.read_expression(tmp_path)
    assert adata.X.toarray().tolist() == COUNTS[:2].T.tolist()
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (["c1", "c2"], ["A", "B"])
    assert "Antibody Capture" in adata.uns["reading_notes"][0]


def test_read_expression_reads_loompy_file():
    adata = bcv.io.read_expression(FIXTURE_DIRECTORY / "from_python/loompy.loom")
    assert adata.X.toarray().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert adata.obs["type"].to_dict() == {"c1": "T", "c2": "B", "c3": "T"}
    assert adata.var_names.tolist() == ["a", "b"]
    assert adata.obsm["tsne"].shape == (3, 2)


def test_read_expression_reads_openxlsx_file():
    adata = bcv.io.read_expression(FIXTURE_DIRECTORY / "from_r/openxlsx.xlsx")
    np.testing.assert_array_equal(adata.X, [[1.5, 2, 3], [4, np.nan, 6.25]])


@pytest.mark.parametrize("name", ["seurat.csv", "seurat.rds"])
def test_readers_preserve_missing_seurat_labels(name):
    reader = bcv.io.read_labels if name.endswith("csv") else bcv.io.read_r_table
    cluster = reader(FIXTURE_DIRECTORY / "from_r" / name)["cluster"]
    assert cluster.index[cluster.isna()].tolist() == ["s11", "s12"]
    assert cluster.nunique() == 2


@pytest.mark.parametrize("counter", ["__no_feature", "N_unmapped"])
def test_read_expression_drops_summary_counters(write_file, counter):
    adata = bcv.io.read_expression(write_file(f"gene,s1,s2\n{counter},900,800\na,1,2\nb,3,4\n"))
    assert adata.var_names.tolist() == ["a", "b"]
    assert counter in adata.uns["reading_notes"][0]


@pytest.mark.parametrize("statistics", ["baseMean,log2FoldChange,padj", "logFC,t,adj.P.Val"])
def test_read_expression_reads_statistics_as_annotations(write_file, statistics):
    adata = bcv.io.read_expression(
        write_file(f"gene,{statistics},s1,s2\na,9,1,.1,1,2\nb,8,2,.2,3,4\n")
    )
    assert adata.obs_names.tolist() == ["s1", "s2"]
    assert adata.var.columns.tolist() == statistics.split(",")


def test_read_expression_reads_barcode_rows_as_cells(write_file):
    text = "Barcode,PC-1,PC-2\nAAACCTGAGAAACCAT-1,.5,1\nAAACCTGAGAAACCGC-1,2,3\n"
    assert bcv.io.read_expression(write_file(text)).var_names.tolist() == ["PC-1", "PC-2"]


def test_read_expression_reads_both_geo_channels(write_file):
    text = (
        '!Series_title\t"x"\n'
        '!Sample_characteristics_ch1\t"tissue: pool"\t"pool: yes"\n'
        '!Sample_characteristics_ch2\t"tissue: brain"\t"tissue: liver"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"a"\t1\t2\n"b"\t3\t4\n'
        "!series_matrix_table_end\n"
    )
    obs = bcv.io.read_expression(write_file(text, "series_matrix.txt")).obs
    assert obs["tissue_ch2"].tolist() == ["brain", "liver"]
    assert obs["tissue_ch1"].iloc[0] == "pool"


def test_read_expression_requires_header_option_for_numeric_first_row(write_file):
    path = write_file("a,1.1,2.2,3.3\nb,2.5,1.5,0.5\nc,0.1,4.2,3.1\n")
    with pytest.raises(InputError, match="header=0"):
        bcv.io.read_expression(path)
    assert bcv.io.read_expression(path, header=0).var_names.tolist() == ["a", "b", "c"]


GENE2GO = (
    "#tax_id\tGeneID\tGO_ID\tEvidence\tQualifier\tGO_term\tPubMed\tCategory\n"
    "9606\t1\tGO:0000001\tIDA\tenables\tfirst\t-\tFunction\n"
    "9606\t2\tGO:0000001\tIDA\tNOT enables\tfirst\t-\tFunction\n"
    "9606\t2\tGO:0000002\tIEA\tinvolved_in\tsecond\t-\tProcess\n"
    "10090\t3\tGO:0000001\tIDA\tenables\tfirst\t-\tFunction\n"
)


def test_read_groups_filters_gene2go(write_file):
    path = write_file(GENE2GO, "gene2go")
    with pytest.raises(InputError, match=r"9606.*10090.*taxon="):
        bcv.io.read_groups(path)
    assert to_gene_term_pairs(bcv.io.read_groups(path, taxon=9606)) == {
        ("1", "GO:0000001"),
        ("2", "GO:0000002"),
    }
    for option in ({"exclude_evidence": "IEA"}, {"aspect": "F"}):
        assert to_gene_term_pairs(bcv.io.read_groups(path, taxon=9606, **option)) == {
            ("1", "GO:0000001")
        }


GPAD_REST = "\tPMID:1\tECO:0000314\t\t\t20200101\tUniProt\t\t\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.gpad",
            f"!gpa-version: 1.1\nUniProtKB\ta\tenables\tGO:0000001{GPAD_REST}"
            f"UniProtKB\tb\tNOT|enables\tGO:0000001{GPAD_REST}",
            "a GO:0000001",
        ),
        (
            "a.gpad",
            f"!gpad-version: 2.0\na\t\tRO:0002327\tGO:0000001{GPAD_REST}"
            f"b\tNOT\tRO:0002327\tGO:0000001{GPAD_REST}",
            "a GO:0000001",
        ),
        ("a.gmx", "S\tT\nna\tna\na\tb\nc\t\n", "a S,c S,b T"),
        ("a.gmx", "S\tT\none set\tanother\na\tb\n", "a S,b T"),
        ("a.gmt", "S\t\ta,1.0\tb,0.5\n", "a S,b S"),
        ("a.tsv", "gene\tterm\na\tko:K00001,ko:K00002\nb\t-\n", "a ko:K00001,a ko:K00002"),
        ("a.csv", '"","term","gene"\n"x1","S","a"\n"x2","T","b"\n', "a S,b T"),
    ],
)
def test_read_groups_reads_third_party_formats(write_file, name, text, expected):
    pairs = {tuple(pair.split()) for pair in expected.split(",")}
    assert to_gene_term_pairs(bcv.io.read_groups(write_file(text, name))) == pairs


@pytest.mark.parametrize(
    ("reader", "text", "format_name"),
    [
        (bcv.io.read_groups, "Category\tTerm\tCount\tGenes\nBP\tgrowth\t2\ta, b\n", "DAVID"),
        (bcv.io.read_groups, "a\tGO:0000001\tGO:0000002\tGO:0000003\nb\tGO:0000001\n", "WEGO"),
        (bcv.io.read_labels, "4 2 1\n# ALL AML\n0 0 1 1\n", "cls"),
    ],
)
def test_readers_name_unsupported_format(write_file, reader, text, format_name):
    with pytest.raises(InputError, match=format_name):
        reader(write_file(text, "download.txt"))


def test_read_aliases_reads_gene_info(write_file):
    text = (
        "#tax_id\tGeneID\tSymbol\tLocusTag\tSynonyms\tdbXrefs\n"
        "9606\t1\tA1BG\t-\tA1B|ABG\tMIM:138670|Ensembl:ENSG00000121410\n"
    )
    aliases = bcv.io.read_aliases(write_file(text, "gene_info"))
    assert set(aliases["object"]) == {"A1BG"}
    ranks = dict(zip(aliases["alias"], aliases["rank"], strict=True))
    assert ranks == {"1": 0, "ENSG00000121410": 0, "A1BG": 1, "A1B": 2, "ABG": 2}
