"""Parsers of gene set formats: GAF, GPAD, SGD's slim mapping, InterProScan, FunCat, GMT and GMX."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path

import pandas as pd

from biocv.core import InputError, format_name_list
from biocv.io._aliases import (
    IDENTIFIER_RANK,
    ORF_PATTERN,
    SGD_ID,
    SYMBOL_RANK,
    SYNONYM_RANK,
    build_alias_table,
)
from biocv.io._annotations import FUNCAT, GO_ID, TERM_IDS, Annotations, map_unique, split_ids
from biocv.io._header_detection import OBSERVATION_HEADING
from biocv.io._table import MISSING_TOKENS, Table, make_names_unique, parse_table
from biocv.io._text import get_suffix, make_line_error

GAF_START = re.compile(
    r"(?:^|\n)!\s*gaf-version|(?:^|\n)(?:[^\t\n]*\t){4}GO:\d+\t(?:[^\t\n]*\t){9}"
)
GAF_DATE = re.compile(
    r"!\s*(?:date[ -]generated|generated|submission date|date):\s*(\d[\d/-]+)", re.IGNORECASE
)
# Indices of id, symbol, qualifier, term, evidence, aspect, synonyms and taxon.
GAF_COLUMNS = (1, 2, 3, 4, 6, 8, 10, 12)
MIN_GAF_COLUMN_COUNT = 15  # the last two of the 17 columns are optional
INTERPROSCAN_START = re.compile(r"[^\t\n]+\t[0-9a-fA-F]{32}\t\d+\t")  # protein, MD5, length
INTERPROSCAN_COLUMNS = (0, 13)  # protein and GO terms
MEMBER_WEIGHT = re.compile(r",-?\d+\.\d+(?:[eE][-+]?\d+)?\Z")  # Enrichr's weight suffix
NO_DESCRIPTION = re.compile(r"(?:na|n/a|)\Z|https?://", re.IGNORECASE)


def parse_gaf(path: Path, text: str) -> Annotations:
    """Parse a GO annotation file. Genes are identified by symbol; ids and synonyms are aliases."""
    rows, dates, get_fields = [], [], itemgetter(*GAF_COLUMNS)
    for line, record in enumerate(text.split("\n"), 1):
        cells = record.split("\t")
        if (
            len(cells) >= MIN_GAF_COLUMN_COUNT - 1
            and cells[4].startswith("GO:")
            and record[0] != "!"
        ):
            rows.append(get_fields(cells))
        elif date_match := GAF_DATE.match(record):
            dates.append(date_match[1])
        elif record.strip() and not record.lstrip('" ').startswith("!"):
            problem = (
                f"invalid GAF row; expected at least {MIN_GAF_COLUMN_COUNT} tab-separated cells, "
                "with a GO id in the fifth."
            )
            raise make_line_error(path, line, problem)
    if not rows:
        raise InputError(f"{path.name} has no annotations.")
    ids, symbols, qualifier, term, evidence, aspect, synonyms, taxon = zip(*rows, strict=True)
    gene = [symbol.strip() or id_ for symbol, id_ in zip(symbols, ids, strict=True)]
    pairs = pd.DataFrame(
        {
            "gene": gene,
            "term": term,
            "evidence": evidence,
            "aspect": aspect,
            "qualifier": qualifier,
            "taxon": taxon,
        }
    )
    entries = dict.fromkeys(zip(gene, ids, synonyms, strict=True))
    aliases = build_alias_table(
        alias_record for entry in entries for alias_record in _iter_alias_records(*entry)
    )
    annotations = Annotations(pairs, aliases=aliases, date=dates[0] if dates else "")
    is_negated = map_unique(
        pairs["qualifier"], lambda cell: "NOT" in re.split(r"\W", cell.upper()), bool
    )
    annotations.drop_pairs(is_negated, "they are qualified NOT")
    return annotations


def _iter_alias_records(gene: str, id_: str, synonyms: str) -> Iterator[tuple[str, str, int]]:
    yield id_, gene, IDENTIFIER_RANK
    yield gene, gene, IDENTIFIER_RANK if ORF_PATTERN.match(gene) else SYMBOL_RANK
    # SGD lists the systematic name before any former ones.
    has_systematic_name = ORF_PATTERN.match(gene) is not None
    for name in synonyms.split("|"):
        if not has_systematic_name and ORF_PATTERN.match(name):
            has_systematic_name = True
            yield name, gene, IDENTIFIER_RANK
        else:
            yield name, gene, SYNONYM_RANK


def is_slim_mapping(table: Table) -> bool:
    """Detect SGD's `go_slim_mapping.tab` by its id and aspect columns."""
    row = table.sample_rows[-1]
    return len(row) >= 6 and SGD_ID.match(row[2]) is not None and row[3] in ("P", "F", "C")


def parse_slim_mapping(table: Table) -> Annotations:
    """Parse the slim mapping. A gene marked `other` is annotated but belongs to no slim term."""
    if len(table.columns) < 6:
        raise table.make_error(
            0,
            (
                f"a slim mapping has {len(table.columns)} columns; expected ORF, symbol, SGD id, "
                "aspect, term and GO id."
            ),
        )
    cells = table.to_frame()
    gene, symbol, sgd_id, aspect, title, term = (cells[column] for column in range(6))
    alias_columns = [(gene, IDENTIFIER_RANK), (sgd_id, IDENTIFIER_RANK), (symbol, SYMBOL_RANK)]
    is_first_occurrence = ~gene.duplicated()
    annotations = Annotations(
        pd.DataFrame({"gene": gene, "term": term, "aspect": aspect}),
        dict(zip(term.tolist(), title.tolist(), strict=True)),
        build_alias_table(
            (alias, name, rank)
            for aliases, rank in alias_columns
            for alias, name in zip(
                aliases[is_first_occurrence], gene[is_first_occurrence], strict=True
            )
        ),
        list(table.notes),
    )
    annotations.drop_pairs(
        (term == "") & (title != "other"), "they are marked as not yet annotated"
    )
    return annotations


def parse_funcat_fasta(path: Path, text: str) -> Annotations:
    """Parse FunCat annotations from FASTA headers such as `>YAL001C 11.02.01;16.03.01 text`."""
    genes, terms = [], []
    for header in re.finditer(r"\n>[ \t]*(\S*)[ \t]*(\S*)", f"\n{text}"):
        gene, codes = header.groups()
        if not TERM_IDS.match(codes):
            problem = f"the header of {gene!r} has no FunCat codes after the gene name."
            raise make_line_error(path, text.count("\n", 0, header.start()) + 1, problem)
        for code in split_ids(codes):
            genes.append(gene)
            terms.append(code)
    return Annotations(pd.DataFrame({"gene": genes, "term": terms}), vocabulary=FUNCAT)


def is_gmt(table: Table) -> bool:
    """Detect a GMT file from its content: one row per set, with unequal row lengths."""
    rows = [row for row in table.sample_rows if len(row) > 2]
    if not rows or len({row[0] for row in rows}) < 0.75 * len(rows):
        return False
    lengths = [len(row) for row in rows]
    # In a regular table, only R's row names make a row longer than the header.
    is_ragged = len(set(lengths[1:])) > 1 and not OBSERVATION_HEADING.match(rows[0][0])
    return is_ragged or all(NO_DESCRIPTION.match(row[1]) for row in rows)


def parse_gmt(table: Table) -> Annotations:
    """Parse GSEA's GMT format: each row has a set name, a description and the members."""
    sets, skipped_names = [], []
    for row, line in enumerate(table.lines):
        name, description, *members = [*table.split_row(row), ""]  # a row may have only a name
        if not any(members) or name.startswith("#"):
            skipped_names.append(name)
        elif not name:
            raise table.make_error(row, "the set has no name.")
        else:
            if all(MEMBER_WEIGHT.search(member) for member in members if member):
                members = [MEMBER_WEIGHT.sub("", member) for member in members]
            sets.append((name, description, list(filter(None, members)), line))
    if not sets:
        raise InputError(
            f"{table.path.name} has no gene set. Each GMT row must have a name, a description and "
            "genes, separated by tabs."
        )
    names, descriptions, gene_lists, lines = zip(*sets, strict=True)
    terms = make_names_unique(list(names))
    pairs = pd.DataFrame(
        {
            "gene": [gene for genes in gene_lists for gene in genes],
            "term": [term for term, genes in zip(terms, gene_lists, strict=True) for _ in genes],
        }
    )
    notes = []
    if skipped_names:
        notes.append(
            f"{len(skipped_names)} lines without genes were skipped: "
            f"{format_name_list(skipped_names)}."
        )
    duplicates = [
        f"{term}, line {line}"
        for term, name, line in zip(terms, names, lines, strict=True)
        if term != name
    ]
    if duplicates:
        note = (
            f"Set names are repeated in {table.path.name}, and were numbered: "
            f"{format_name_list(duplicates)}."
        )
        notes.append(note)
        warnings.warn(note, stacklevel=4)
    return Annotations(pairs, _build_titles(terms, descriptions), notes=notes)


def is_gmx(table: Table) -> bool:
    """Detect a GMX file from its content: a second row of "na" descriptions."""
    if len(table.sample_rows) <= 2:
        return False
    descriptions = table.sample_rows[1]
    return len(descriptions) > 1 and all(cell.lower() == "na" for cell in descriptions)


def parse_gmx(path: Path, text: str) -> Annotations:
    """Parse GSEA's GMX format: each column has a set name, a description and members.

    Line 2 of a .gmx file has the descriptions, even if it is blank. Other files may omit it.
    """
    is_delimited = "\t" not in text and re.search("[,;]", text.lstrip().partition("\n")[0])
    table = parse_table(path, text, sep=None if is_delimited else "\t")
    header, *rows = map(table.split_row, range(len(table.records)))
    terms, titles = make_names_unique(header), {}
    for row, cells in enumerate(rows, 1):
        if any(cells[len(header) :]):
            raise table.make_error(row, f"{len(cells)} cells, but there are {len(header)} sets.")
    has_second_line = table.lines[1:2] == [table.lines[0] + 1]
    if has_second_line and (get_suffix(path) == ".gmx" or is_gmx(table)):
        titles = _build_titles(terms, [*rows.pop(0), *[""] * len(terms)][: len(terms)])
    pairs = [
        (cells[column], term)
        for column, term in enumerate(terms)
        for cells in rows
        if header[column] and column < len(cells) and cells[column] not in {*MISSING_TOKENS, ""}
    ]
    return Annotations(pd.DataFrame(pairs, columns=["gene", "term"]), titles)


def parse_gpad(path: Path, text: str, version: int) -> Annotations:
    """Parse GPAD, whose optional columns may be absent. Version 1 splits the id in two columns."""
    id_column, negation_column = (1, 2) if version == 1 else (0, 1)
    rows = []
    for line, record in enumerate(text.split("\n"), 1):
        cells = [cell.strip('" ') for cell in record.split("\t", 4)]
        if cells[0].startswith("!") or not record.strip():
            continue
        if len(cells) < 4 or not re.fullmatch(GO_ID, cells[3]):
            problem = "invalid GPAD row; expected tab-separated cells, with a GO id in the fourth."
            raise make_line_error(path, line, problem)
        rows.append((cells[id_column], cells[3], "NOT" in cells[negation_column].split("|")))
    pairs = pd.DataFrame(rows, columns=["gene", "term", "is_negated"])
    annotations = Annotations(pairs[["gene", "term"]])
    annotations.drop_pairs(pairs["is_negated"], "they are qualified NOT")
    return annotations


def parse_interproscan(text: str, columns: Sequence[int] = INTERPROSCAN_COLUMNS) -> Annotations:
    """Parse InterProScan's TSV: one row per match, whose last four columns are optional."""
    rows = [record.split("\t") for record in text.split("\n")]
    gene_column, term_column = columns
    pairs = [
        (cells[gene_column], term)
        for cells in rows
        if len(cells) > max(columns)
        for term in cells[term_column].strip('" ').split("|")
        if term not in ("", "-")
    ]
    note = f"Terms were read from column {term_column + 1} of InterProScan's output."
    return Annotations(pd.DataFrame(pairs, columns=["gene", "term"]), notes=[note])


def _build_titles(terms: list[str], descriptions: Iterable[str]) -> dict[str, str]:
    term_descriptions = zip(terms, descriptions, strict=True)
    return {term: text for term, text in term_descriptions if not NO_DESCRIPTION.match(text)}
