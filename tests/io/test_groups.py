import gzip
from collections import defaultdict

import pandas as pd
import pytest

from biocv.core import InputError
from biocv.io import read_groups

OBO = """format-version: 1.2

[Term]
id: GO:0008150
name: biological_process
namespace: biological_process

[Term]
id: GO:0000001
name: cell cycle
namespace: biological_process
subset: tiny_slim
is_a: GO:0008150 ! biological_process

[Term]
id: GO:0000002
name: mitosis
namespace: biological_process
alt_id: GO:0000092
is_a: GO:0000001 {source="x"} ! cell cycle
relationship: has_part GO:0000004

[Term]
id: GO:0000003
name: anaphase
namespace: biological_process
relationship: part_of GO:0000002 ! mitosis
relationship: regulates GO:0000004

[Term]
id: GO:0000004
name: transport
namespace: biological_process
is_a: GO:0008150

[Term]
id: GO:0000005
name: motor activity
namespace: molecular_function
relationship: part_of GO:0000004

[Term]
id: GO:0000006
name: old anaphase
is_obsolete: true
replaced_by: GO:0000003

[Term]
id: GO:0000007
name: abandoned
is_obsolete: true
consider: GO:0000004

[Typedef]
id: part_of
name: part of
"""


def format_go_ids(*numbers):
    return [f"GO:{number:07}" for number in numbers]


def make_gaf_row(gene, term, qualifier="", evidence="IDA", aspect="P", synonyms=""):
    cells = [
        "SGD",
        f"id:{gene}",
        gene,
        qualifier,
        *format_go_ids(term),
        "PMID:1",
        evidence,
        "",
        aspect,
    ]
    return "\t".join([*cells, '5" cap', synonyms, "gene", "taxon:1", "20200101", "SGD", "", ""])


@pytest.fixture
def read_gaf(write_file):
    def read_rows(*rows, **options):
        path = write_file("\n".join(["!gaf-version: 2.2", *rows]), "genes.gaf.gz")
        return read_groups(path, **{"ontology": write_file(OBO, "go.obo")} | options)

    return read_rows


def get_gene_terms(grouping, gene):
    return sorted(term for term, genes in grouping.to_sets().items() if gene in genes)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"term": 1, "qualifier": "NOT"}, []),
        ({"term": 1, "qualifier": "NOT|enables"}, []),
        ({"term": 1, "qualifier": "contributes_to"}, [1]),
        ({"term": 1, "evidence": "ND"}, []),
        ({"term": 92}, [1, 2]),  # alt_id
        ({"term": 6}, [1, 2, 3]),  # replaced_by
        ({"term": 3}, [1, 2, 3]),  # part_of, but not regulates
        ({"term": 2}, [1, 2]),  # not has_part
        ({"term": 8150}, []),  # a root
        ({"term": 7}, []),  # obsolete, with no replacement
        ({"term": 999}, []),  # unknown
    ],
)
def test_read_groups_applies_go_rules(read_gaf, row, expected):
    grouping = read_gaf(make_gaf_row("A", **row), make_gaf_row("B", 4))
    assert get_gene_terms(grouping, "A") == format_go_ids(*expected)
    assert ("A" in grouping.objects) == bool(expected)
    assert any("no annotation left: 'A'" in note for note in grouping.notes) == (not expected)


def test_read_groups_filters_by_aspect_evidence_and_slim(read_gaf, write_file):
    rows = [
        make_gaf_row("A", 3),
        make_gaf_row("B", 5, aspect="F"),
        make_gaf_row("C", 4, evidence="IEA"),
    ]
    assert get_gene_terms(read_gaf(*rows), "B") == format_go_ids(4, 5)
    assert read_gaf(*rows, aspect="MF").to_sets() == {"GO:0000005": {"B"}}
    assert read_gaf(*rows, evidence="IEA").to_sets() == {"GO:0000004": {"C"}}
    assert list(read_gaf(*rows, exclude_evidence=["IEA"]).objects) == ["A", "B"]
    assert get_gene_terms(read_gaf(*rows, ontology=None), "A") == format_go_ids(3)
    for slim in ("tiny_slim", format_go_ids(1), write_file("[Term]\nid: GO:0000001\n", "slim.obo")):
        slimmed = read_gaf(*rows, slim=slim)
        assert (slimmed.to_sets(), slimmed.n_objects) == ({"GO:0000001": {"A"}}, 3)
        assert slimmed.titles == {"GO:0000001": "cell cycle"}


def test_read_groups_ranks_gaf_aliases(read_gaf):
    aliases = read_gaf(make_gaf_row("CLN3", 1, synonyms="WHI1|YAL040C|YAL041C")).aliases
    ranks = {"id:CLN3": 0, "YAL040C": 0, "CLN3": 1, "WHI1": 2, "YAL041C": 2}
    assert aliases.set_index("alias")["rank"].to_dict() == ranks
    assert set(aliases["object"]) == {"CLN3"}


def test_read_groups_rejects_invalid_go_input(read_gaf, write_file):
    row = make_gaf_row("A", 3)
    cyclic = write_file(OBO.replace("subset: tiny_slim", "is_a: GO:0000003"), "cyclic.obo")
    for rows, options, message in [
        ([row, row[:30]], {}, "line 3: invalid GAF row"),
        ([row], {"ontology": cyclic}, "cycle"),
        ([row], {"ontology": write_file("01 METABOLISM\n", "scheme")}, "none of the file's terms"),
        ([row], {"slim": "goslim_yeast"}, "neither a file nor a subset.*'tiny_slim'"),
        ([row], {"aspect": "C"}, "no usable annotation"),
        ([row], {"aspect": "Q"}, "aspect='Q'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_gaf(*rows, **options)
    with pytest.raises(InputError, match="ontology="):
        read_groups(write_file(OBO, "go.obo"))


@pytest.mark.parametrize("name", ["sets.gmt", "sets.txt"])
def test_read_groups_parses_gmt(write_file, name):
    text = "A\tfirst\t01\tNA\t\t\nB\t\tNA\nC\thttp://x.org\t1e5\t01\t01\nA\tna\t1e5\nD\tempty\n"
    with pytest.warns(UserWarning, match=r"repeated.*A \(2\), line 4"):
        grouping = read_groups(write_file(text, name))
    expected = {"A": {"01", "NA"}, "B": {"NA"}, "C": {"1e5", "01"}, "A (2)": {"1e5"}}
    assert grouping.to_sets() == expected
    assert grouping.titles == {"A": "first"}
    assert "'D'" in grouping.notes[0]


def test_read_groups_parses_gmt_text_variants(write_variant):
    rows = [["A", "first", "g1", "g2"], ["B", "", "g2"], ["C", "", "g3", "g1", "g4"]]
    expected = {"A": {"g1", "g2"}, "B": {"g2"}, "C": {"g3", "g1", "g4"}}
    assert read_groups(write_variant(rows, "sets.gmt")).to_sets() == expected


def test_read_groups_parses_pair_table_text_variants(write_variant):
    rows = [["gene", "term"], ["01", "S/G2"], ["NA", "S/G2"], ["NA", "01"], ["1e5", "1"], ["x", ""]]
    assert read_groups(write_variant(rows)).to_sets() == {
        "S/G2": {"01", "NA"},
        "01": {"NA"},
        "1": {"1e5"},
    }


def test_read_groups_keeps_funcat_codes_distinct_and_merges_case_variants(write_file):
    path = write_file("YBL036c\t01.10\nYBL036C\t01.1\nYAL001c\t99\n")
    expected = {"01.10": {"YBL036C"}, "01.1": {"YBL036C"}, "99": {"YAL001C"}}
    assert read_groups(path).to_sets() == expected
    assert read_groups(path, merge_case=False).n_objects == 3
    scheme = write_file(
        "# Catalogue\n01 METABOLISM\n01.1 one\n01.10 ten\n99 UNCLASSIFIED\n", "scheme"
    )
    grouping = read_groups(path, ontology=scheme)
    assert grouping.titles == {"01": "METABOLISM", "01.1": "one", "01.10": "ten"}
    assert grouping.objects.tolist() == ["YBL036C"]


A, B = format_go_ids(1, 2)


@pytest.mark.parametrize(
    "text",
    [
        f"g1\t{A}\ng2\t{A}\ng2\t{B}\n",
        f"{A}\tg1\n{A}\tg2\n{B}\tg2\n",
        f"g1\t{A}\ng2\t{A};{B}\n",
        f"g1|{A}|x|\ng2|{A}|y|\ng2|{B}|y|\n",
        f"source,target,weight\n{A},g1,1\n{A},g2,1\n{B},g2,1\n",
        f'"","gene","term"\n"1","g1","{A}"\n"2","g2","{A}"\n"3","g2","{B}"\n',
        f"name,go_id,gene\nx,{A},g1\nx,{A},g2\ny,{B},g2\n",
        f"gene,{A},{B}\ng1,1,0\ng2,1,1\n",
        f">g1 {A} a protein\nMVQ\n>g2 {A};{B}\nMA\n",
    ],
)
def test_read_groups_detects_layout(write_file, text):
    assert read_groups(write_file(text)).to_sets() == {A: {"g1", "g2"}, B: {"g2"}}


def test_read_groups_keeps_gene_with_all_zero_memberships(write_file):
    assert read_groups(write_file("gene,a,b\ng1,1,1\ng2,0,0\n")).objects.tolist() == ["g1", "g2"]


def test_read_groups_requires_columns_if_ambiguous(write_file):
    path = write_file("gene,a,b\ng1,x,y\ng2,x,z\n")
    with pytest.raises(InputError, match=r"columns=\(gene, term\), from 'gene', 'a', 'b'"):
        read_groups(path)
    assert read_groups(path, columns=("gene", "a")).to_sets() == {"x": {"g1", "g2"}}


def test_read_groups_accepts_dataframe():
    network = pd.DataFrame(
        {"source": ["a", "a", "b", None], "target": ["x", "y", "y", "z"]}, [0] * 4
    )
    assert read_groups(network).to_sets() == {"a": {"x", "y"}, "b": {"y"}}
    with pytest.raises(InputError, match="has the columns 'source'; expected 'target', 'source'"):
        read_groups(network[["source"]])


def test_read_groups_reads_real_gene_sets(data_dir):
    table = read_groups(data_dir / "funcat_yeast_orf.tsv.gz")
    assert (table.n_objects, table.n_groups, table.sizes.sum()) == (4715, 457, 14264)
    assert table.titles["02.13.03"] == "aerobic respiration"
    assert read_groups(data_dir / "Saccharomyces_cerevisiae.funcat.gz").to_sets() == table.to_sets()
    full = read_groups(
        data_dir / "funcat_yeast_orf.tsv.gz", ontology=data_dir / "funcat-2.1_scheme.gz"
    )
    direct = table.to_sets()
    for code, genes in full.to_sets().items():
        assert genes == set().union(*(direct[c] for c in direct if f"{c}.".startswith(f"{code}.")))
    assert read_groups(data_dir / "h.all.v7.0.symbols.gmt.gz").n_groups == 50
    yeastract = read_groups(data_dir / "yeastract_documented_20091117.tsv.gz")
    assert (yeastract.n_objects, yeastract.n_groups) == (6297, 185)


def test_read_groups_matches_pandas_on_real_slim_mapping(data_dir):
    path = data_dir / "go_slim_mapping.tab.gz"
    rows = pd.read_csv(path, sep="\t", header=None)
    rows = rows[~rows[5].isin(format_go_ids(8150, 3674, 5575)) & (rows[4] != "not_yet_annotated")]
    grouping = read_groups(path)
    assert grouping.to_sets() == {term: set(genes) for term, genes in rows.groupby(5)[0]}
    assert set(grouping.objects) == set(rows[0])


def test_read_groups_matches_naive_traversal_on_real_gaf(data_dir):
    gaf, obo = data_dir / "gene_association.sgd.gz", data_dir / "gene_ontology.1_2.obo.gz"
    parents, expected = defaultdict(set), defaultdict(set)
    for line in gzip.decompress(obo.read_bytes()).decode().splitlines():
        if line.startswith("id: "):
            term = line[4:]
        elif line.startswith(("is_a: GO", "relationship: part_of ")):
            parents[term].add(line[line.index("GO:") :][:10])
    for line in gzip.decompress(gaf.read_bytes()).decode().splitlines():
        cells = line.split("\t")
        queue = [cells[4]] if line[0] != "!" and "NOT" not in cells[3] and cells[6] != "ND" else []
        for term in queue:
            if parents[term] and cells[2] not in expected[term]:
                expected[term].add(cells[2])
                queue += parents[term]
    assert read_groups(gaf, ontology=obo).to_sets() == expected


def test_read_groups_source_includes_file_names_and_versions(tmp_path):
    row = "SGD\tS1\tCLN3\t\tGO:0007049\tPMID:1\tIDA\t\tP\t\t\tgene\ttaxon:4932\t20240101\tSGD\n"
    (gaf := tmp_path / "sgd.gaf").write_text(
        f"!gaf-version: 2.2\n!date-generated: 2024-01-19T06:21\n!Date Generated: 2023-01-01\n{row}"
    )
    (obo := tmp_path / "go.obo").write_text(
        "data-version: releases/2024-01-17\n\n[Term]\nid: GO:0007049\nname: cell cycle\n"
    )
    assert read_groups(gaf, ontology=obo).source == (
        "the Gene Ontology annotations in sgd.gaf of 2024-01-19, "
        "with the ontology go.obo, release 2024-01-17"
    )
    (table := tmp_path / "classes.tsv").write_text("YAL040C\t10.03\n")
    (scheme := tmp_path / "scheme").write_text("# Catalogue Version 2.1\n10 a\n10.03 cell cycle\n")
    assert read_groups(table).source == "classes.tsv"
    assert read_groups(table, ontology=scheme).source == (
        "the MIPS FunCat annotations in classes.tsv, with the ontology scheme, release 2.1"
    )
