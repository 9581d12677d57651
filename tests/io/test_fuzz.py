"""Fuzz tests: on a corrupted file, a reader returns a result or raises `InputError`."""

import contextlib
import os
import random

import pytest

from biocv.core import InputError
from biocv.io import read_aliases, read_expression, read_groups, read_labels

ROUNDS = int(os.environ.get("BIOCV_FUZZ_ROUNDS", "120"))
GAF_ROW = (
    "SGD\tS1\t{}\t\tGO:000000{}\tref\tIDA\t\tP\tname\tYAL001C|x\tgene\ttaxon:1\t2020\tSGD\t\t\n"
)
GAF = "!gaf-version: 2.1\n" + GAF_ROW.format("A", 2) + GAF_ROW.format("B", 3)
OBO = (
    "[Term]\nid: GO:0000001\nname: a\n\n[Term]\nid: GO:0000002\nis_a: GO:0000001\n"
    "alt_id: GO:0000004\n\n[Term]\nid: GO:0000003\nis_obsolete: true\nreplaced_by: GO:0000004\n"
)
GEO = (
    '!Series_title\t"x"\n!Sample_characteristics_ch1\t"a: b"\t"a: c"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"s1"\t"s2"\n1\t2.5\t3\n2\tnull\t1e2\n!series_matrix_table_end\n'
)
SAMPLES = [
    (read_expression, 'Title\ngene,note,x,y\na,"p, q",1.5,-2e3\nb,r,NA,4\nc,s,0,\n'),
    (read_expression, '"x" "y"\n"a" 1 2\n"b" 3.5 NA\n'),
    (read_expression, "GID\tORF\tGWEIGHT\tx\nAID\t\t\tARRY0X\nEWEIGHT\t\t\t1\nG1\ta\t1\t0,5\n"),
    (read_expression, GEO),
    (read_labels, '"","k","t"\n"a",1,"NA"\n"b",NA,"\'=1"\n"c",2,"x"\n'),
    (read_labels, "k\na 1\nb NA\nc 2\n"),
    (read_aliases, "ORF;symbol;aliases\nY1;A;b|c\nY2;;\n"),
    (read_aliases, "alias,object,rank\na,b,1\n"),
    (read_aliases, "S000000001\tORF\t\tYAL001C\tTFC3\ta|b" + "\tx" * 10 + "\n"),
    (read_groups, GAF),
    (read_groups, "A\tna\tg1\tg2\nB\t\tg2\nC\t\tg3\tg4\tg1\n"),
    (read_groups, "gene,term,name,evidence\ng1,01.1;02,x,IEA\ng2,01.10,y,ND\n"),
    (read_groups, "gene,a,b\ng1,1,0\ng2,0,0\n"),
    (read_groups, ">g1 01.1;02 text\nMVQ\n>g2 02\nMA\n"),
    (read_groups, "Y1\tA\tS000000001\tP\tx\tGO:0000001\tORF\nY2\t\tS000000002\tC\tother\t\tORF\n"),
    ("ontology", OBO),
    ("ontology", "01 ONE\n01.1 two\n02 THREE\n"),
]
MUTATION_TOKENS = [
    *"\t\n\r,;|\" #!>'-.e:0\0é\x0c\u2028",
    "NA",
    '""',
    "\n\n",
    "1e999",
    "GO:0000001",
    "gene",
]


def mutate_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 1, 1, 3, 12, 100])
        text = (
            text[:start] + rng.choice([*MUTATION_TOKENS, "", "", text[start:end] * 2]) + text[end:]
        )
    return text


@pytest.mark.filterwarnings("ignore:Set names are repeated")
@pytest.mark.parametrize("seed", range(len(SAMPLES)))
def test_readers_raise_only_input_error_on_corrupted_text(write_file, seed):
    (reader, text), rng = SAMPLES[seed], random.Random(seed)
    if reader == "ontology":
        genes = write_file(GAF if text == OBO else "g1\t01.1\ng2\t02\n", "genes.txt")

        def read_with_ontology(path):
            return read_groups(genes, ontology=path)

        reader = read_with_ontology

    assert reader(write_file(text)) is not None
    for _ in range(ROUNDS):
        print(repr(sample := mutate_text(text, rng)))  # the last printed sample is the failing one
        with contextlib.suppress(InputError):
            reader(write_file(sample))
