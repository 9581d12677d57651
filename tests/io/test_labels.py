import csv

import numpy as np
import pandas as pd
import pytest

import r_bridge
from biocv.core import InputError
from biocv.io import read_aliases, read_labels, write_table

ROWS = [
    ["cell", "cluster", "type"],
    ["01", "01", "NK/T"],
    ["NA", "1", ""],
    ["1e5", "-1", "B cell"],
]
EXPECTED = {
    "cluster": {"01": "01", "NA": "1", "1e5": "-1"},
    "type": {"01": "NK/T", "NA": "missing", "1e5": "B cell"},
}


def test_read_labels_parses_text_variants(write_variant):
    assert read_labels(write_variant(ROWS)).fillna("missing").to_dict() == EXPECTED


@pytest.mark.parametrize("na", ["NA", "N/A", "NaN", "#N/A", "<NA>"])
def test_read_labels_reads_unquoted_na_as_missing_with_note(write_file, na):
    path = write_file("\n".join(",".join(cell or na for cell in row) for row in ROWS))
    labels = read_labels(path)
    assert labels.fillna("missing").to_dict() == EXPECTED
    assert labels.attrs["notes"] == [f"In 'type', {na!r} was read as no label."]
    assert read_labels(path, missing=()).loc["NA", "type"] == na


@pytest.mark.parametrize(
    "text",
    [
        "c1,x\nc2,y\nc3,x\n",
        '"k"\n"c1" "x"\n"c2" "y"\n"c3" "x"\n',
        '"","barcode","k"\n"1","c1","x"\n"2","c2","y"\n"3","c3","x"\n',
        "cluster,cell\nx,c1\ny,c2\nx,c3\n",
        "Run 3\nwell,kind\nc1,x\nc2,y\nc3,x\n",
    ],
)
def test_read_labels_detects_layout(write_file, text):
    assert read_labels(write_file(text)).squeeze().to_dict() == {"c1": "x", "c2": "y", "c3": "x"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cell,k\na,1\nb,1\na,2\n", "line 4: the name 'a' is repeated from line 2"),
        ("cell,k\na,1\n,1\n", "line 3: the row has no name"),
        ("cell,k\na,1\nb,T, helper\n", "line 3: 3 cells"),
        ("k\n1\n2\n", "one column"),
    ],
)
def test_read_labels_rejects_invalid_table(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write_file(text))


@pytest.mark.needs_r
def test_read_labels_distinguishes_quoted_na_in_r_output(tmp_path):
    frame = "data.frame(k = c('NA', NA, 'S/G2'), n = c(NA, 2, 3), row.names = c('a', 'NA', 'c'))"
    for writer in ("write.csv", "write.table"):
        r_bridge.run(f"function(p) {{ {writer}({frame}, p); 0 }}", str(tmp_path / "r.txt"))
        labels = read_labels(tmp_path / "r.txt").fillna("missing")
        assert labels.to_dict("list") == {
            "k": ["NA", "missing", "S/G2"],
            "n": ["missing", "2", "3"],
        }


def test_read_labels_reads_real_tables(data_dir):
    cells = read_labels(data_dir / "pbmc3k_cells.tsv.gz")
    assert (cells.shape, cells["classified"].nunique()) == ((2638, 9), 9)
    assert read_labels(data_dir / "spellman_800_genes.tsv.gz").shape == (800, 14)


FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "'=x", "-", "=cmd|' /C calc'!A0"]
LITERAL_LABELS = ["NK/T", "01", "NA", "-1", "<b>", "<script>", 'a "b", c', "'quoted", "naïve", "#1"]


@pytest.mark.parametrize("name", ["labels.csv", "labels.tsv.gz"])
def test_write_table_round_trips_labels(tmp_path, name):
    texts = FORMULAS + LITERAL_LABELS
    frame = pd.DataFrame({"=k": pd.Categorical([*texts, None]), "k": ["x", *texts]}, [*texts, "z"])
    write_table(frame, tmp_path / name)
    restored = read_labels(tmp_path / name)
    assert (
        restored.fillna("").to_dict() == frame.astype(object).map(replace_na_with_empty).to_dict()
    )


def replace_na_with_empty(cell):
    return "" if pd.isna(cell) else cell


def test_write_table_escapes_formulas_and_preserves_numbers(tmp_path):
    values = np.linspace(-1, 1, len(FORMULAS) + 1)
    frame = pd.DataFrame({"=k": [*FORMULAS, "\t=1"], "value": values, "ok": values > 0})
    write_table(frame, path := tmp_path / "table.csv", index=False)
    assert all(row[0].startswith("'") for row in csv.reader(path.read_text().splitlines()))
    restored = pd.read_csv(path)
    pd.testing.assert_frame_equal(restored[["value", "ok"]], frame[["value", "ok"]], rtol=1e-15)


def test_write_table_keeps_existing_file_if_disk_is_full(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("old")

    def raise_disk_full(self, content):
        self.write_text("ha")
        raise OSError("No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_table(pd.Series([1]), path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def to_alias_records(table):
    return set(table[["alias", "object", "rank"]].itertuples(index=False, name=None))


def test_read_aliases_ranks_columns_and_round_trips(write_variant, tmp_path):
    rows = [
        ["ORF", "symbol", "aliases", "remark"],
        ["Y1", "CLN3", "WHI1|DAF1", "seen"],
        ["Y2", "", "", "seen"],
    ]
    expected = {("Y1", "Y1", 0), ("Y2", "Y2", 0), ("CLN3", "Y1", 1)}
    expected |= {("WHI1", "Y1", 2), ("DAF1", "Y1", 2)}
    aliases = read_aliases(write_variant(rows))
    assert to_alias_records(aliases) == expected
    write_table(aliases, tmp_path / "again.csv", index=False)
    assert to_alias_records(read_aliases(tmp_path / "again.csv")) == expected


def test_read_aliases_reads_sgd_features(data_dir):
    records = to_alias_records(read_aliases(data_dir / "SGD_features.tab.gz"))
    table = pd.read_csv(data_dir / "SGD_features.tab.gz", sep="\t", header=None, quoting=3)
    orfs = table[table[1] == "ORF"]
    assert len(orfs) == 6604
    assert {(id_, orf, 0) for id_, orf in zip(orfs[0], orfs[3], strict=True)} <= records
    assert {("CLN3", "YAL040C", 1), ("WHI1", "YAL040C", 2), ("ARG5,6", "YER069W", 1)} <= records
