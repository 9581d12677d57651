"""Parser of gene-term tables: one row per pair, or a binary genes x terms membership matrix."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from biocv.core import InputError, format_name_list
from biocv.io._aliases import ORF_PATTERN
from biocv.io._annotations import GO_ID, TERM_IDS, Annotations, map_unique, split_ids
from biocv.io._header_detection import GROUP_HEADING, OBSERVATION_HEADING, SAMPLE_SIZE
from biocv.io._table import MISSING_TOKENS, Table, make_names_unique

TITLE_HEADING = re.compile(r"((go|term|funcat|set)[\s_.]*)*(name|title|description|term)\Z", re.I)
# A delimited list of ids of any vocabulary, such as KEGG's ko:K00001 or InterPro's IPR000001.
ID_LIST = re.compile(r"[\w:.-]*\d{2}\w*(?:\s*[;,|]\s*[\w:.-]*\d{2}\w*)+;?\Z")
GENE_LIST = re.compile(r"[\w.-]+(?:\s*[;,|/]\s*[A-Za-z][\w.-]*|\s*[;,|/]\s*\d{3,})+;?\Z")
MISSING_TERM_TOKENS = MISSING_TOKENS | {"-"}
BINARY_VALUES = {"0": 0, "0.0": 0, "FALSE": 0, "False": 0, "1": 1, "1.0": 1, "TRUE": 1, "True": 1}

# Column headings of NCBI's gene2go, QuickGO and BioMart.
ATTRIBUTE_HEADINGS = {
    "evidence": re.compile(r"(go[ _])?(term )?evidence([ _]code)?\Z", re.IGNORECASE),
    "aspect": re.compile(r"(go[ _])?aspect\Z|go domain\Z|category\Z", re.IGNORECASE),
    "taxon": re.compile(r"#?(tax(on)?[ _]?id|taxon|organism|species)\Z", re.IGNORECASE),
}
QUALIFIER_HEADING = re.compile(r"(qualifier|negation|)\Z", re.IGNORECASE)
SPECIES_CODES = re.compile(r"[A-Z][a-z](?: [A-Z][a-z])+\Z")  # PanglaoDB's "Mm Hs" means both
MAX_OTHER_SPECIES_FRACTION = 0.01  # of rows; tolerates a few rows that name a strain


def is_wego(table: Table) -> bool:
    """Detect WEGO's format: each row has a gene and its GO ids, one id per cell."""
    terms = [[cell for cell in row[1:] if cell] for row in table.sample_rows]
    only_ids = all(re.fullmatch(GO_ID, cell) for row in terms for cell in row)
    return only_ids and any(len(row) > 1 for row in terms)


def parse_pairs(table: Table, columns: Sequence[str | int] | None) -> Annotations:
    """Parse a table with one row per gene-term pair, or a binary genes x terms matrix."""
    cells = table.to_frame()
    if columns is None and _is_membership_matrix(table, cells):
        return _parse_membership_matrix(table, cells)
    notes = list(table.notes)
    if columns is None:
        gene_column, term_column = _infer_pair_columns(table, cells)
        if cells.shape[1] > 2 or not any(table.columns):
            gene_description, term_description = (
                _describe_column(table, cells, column) for column in (gene_column, term_column)
            )
            notes.append(
                f"Genes were read from {gene_description} and terms from {term_description}."
            )
    else:
        gene_column, term_column = map(table.get_column_index, columns)
    headings = table.columns[gene_column], table.columns[term_column]
    has_standard_headings = OBSERVATION_HEADING.match(headings[0]) or GROUP_HEADING.match(
        headings[1]
    )
    if all(headings) and not has_standard_headings:
        notes.append(
            f"{format_name_list(headings)} were read as a header; header=0 makes them data."
        )

    pairs = pd.DataFrame(
        {
            "gene": cells[gene_column],
            "term": table.mask_missing(cells[term_column], MISSING_TERM_TOKENS),
        }
    )
    annotations = Annotations(
        pairs, _extract_titles(table, cells, gene_column, term_column), notes=notes
    )
    add_qualifiers(annotations, table.columns, cells.drop(columns=list({gene_column, term_column})))
    is_missing = annotations.pairs["term"].isna() | annotations.pairs["gene"].isin(["", "-"])
    annotations.drop_pairs(is_missing, "the gene or term is missing")
    _explode_lists(annotations, table.columns[gene_column])
    return annotations


def _describe_column(table: Table, cells: pd.DataFrame, column: int) -> str:
    return f"column {column + 1} ({table.columns[column] or cells[column].iat[0]})"


def _extract_titles(
    table: Table, cells: pd.DataFrame, gene_column: int, term_column: int
) -> dict[str, str]:
    """Return term titles from the last column that matches `TITLE_HEADING` and has one per term."""
    titles = {}
    for column, heading in enumerate(table.columns):
        if TITLE_HEADING.match(heading) and column not in (gene_column, term_column):
            term_titles = cells.loc[
                ~cells[column].isin([*MISSING_TOKENS, ""]), [term_column, column]
            ].drop_duplicates()
            if term_titles[term_column].is_unique:  # otherwise the column describes genes
                titles = dict(term_titles.to_numpy())
    return titles


def _explode_lists(annotations: Annotations, gene_heading: str) -> None:
    """Expand cells that list several terms or genes into one pair per item."""
    terms = annotations.pairs["term"].unique().tolist()
    if all(map(TERM_IDS.match, terms)) or any(map(ID_LIST.match, terms)):
        _explode_column(annotations, "term", _split_terms)
    genes = pd.Series(annotations.pairs["gene"].unique())
    if gene_heading.lower() == "gene names":  # UniProt lists the primary name first
        _explode_column(annotations, "gene", lambda cell: cell.split()[:1])
    elif genes.map(GENE_LIST.match).notna().mean() > 1 / 3:
        _explode_column(annotations, "gene", lambda cell: re.findall(r"[^\s;,|/]+", cell))


def _split_terms(cell: str) -> list[str]:
    return split_ids(cell) if TERM_IDS.match(cell) or ID_LIST.match(cell) else [cell]


def _explode_column(
    annotations: Annotations, column: str, split_cell: Callable[[str], list[str]]
) -> None:
    lists = map_unique(annotations.pairs[column], split_cell)
    annotations.pairs = annotations.pairs.assign(**{column: lists}).explode(
        column, ignore_index=True
    )


def _is_membership_matrix(table: Table, cells: pd.DataFrame) -> bool:
    """Return whether the table is a binary genes x groups matrix."""
    has_column_names = len(table.columns) > 2 and all(table.columns[1:])
    return has_column_names and all(
        cells[column].isin(BINARY_VALUES).all() for column in cells.columns[1:]
    )


def _parse_membership_matrix(table: Table, cells: pd.DataFrame) -> Annotations:
    genes = cells.pop(0).to_numpy()
    rows, columns = (
        cells.isin([cell for cell, bit in BINARY_VALUES.items() if bit]).to_numpy().nonzero()
    )
    terms = make_names_unique(list(table.columns[1:]))
    # Each gene also gets the term "", so that a row of zeros stays observed.
    memberships = [terms[column] for column in columns]
    pairs = pd.DataFrame({"gene": [*genes[rows], *genes], "term": memberships + [""] * len(genes)})
    return Annotations(pairs, notes=list(table.notes))


def _infer_pair_columns(table: Table, cells: pd.DataFrame) -> tuple[int, int]:
    """Infer the gene and term columns from GO or FunCat ids, headings, or cardinality."""
    names = table.columns
    if {"Category", "Term", "Genes"} <= set(names):
        raise InputError(
            f"{table.path.name} appears to be a DAVID chart, which lists only the genes of one "
            "query. To read those as gene sets, pass columns=('Genes', 'Term')."
        )
    nonempty_columns = [column for column in cells if any(cells[column])]
    if (
        len(nonempty_columns) > 2
        and not names[0]
        and cells[0].str.isdigit().all()
        and cells[0].is_unique
    ):
        nonempty_columns = nonempty_columns[1:]  # row numbers
    term_columns = [column for column in nonempty_columns if _contains_term_ids(cells[column])]
    term_columns = term_columns or [
        column for column in nonempty_columns if GROUP_HEADING.match(names[column])
    ]
    if len(term_columns) > 1:
        term_columns = [
            c for c in term_columns if not TITLE_HEADING.match(names[c])
        ] or term_columns
    other_columns = [column for column in nonempty_columns if column not in term_columns]
    gene_columns = [column for column in other_columns if OBSERVATION_HEADING.match(names[column])]
    gene_columns = [
        column for column in gene_columns if not TITLE_HEADING.match(names[column])
    ] or gene_columns
    if len(term_columns) == 1 and other_columns:
        unnamed_columns = [column for column in other_columns[:1] if not names[column]]
        target_columns = [column for column in gene_columns if names[column] == "target"]
        return (target_columns or gene_columns or unnamed_columns or other_columns)[
            0
        ], term_columns[0]
    if len(nonempty_columns) == 2:
        first, second = nonempty_columns
        gene_columns = gene_columns or [
            c
            for c in nonempty_columns
            if cells[c][:SAMPLE_SIZE].str.match(ORF_PATTERN).mean() > 0.5
        ]
        if len(gene_columns) == 1:
            is_gene_second = gene_columns[0] == second
        else:
            is_gene_second = cells[second].nunique() >= 2 * cells[first].nunique()
        return (second, first) if is_gene_second else (first, second)
    raise InputError(
        f"{table.path.name}: cannot infer the gene and term columns. Pass "
        "columns=(gene, term), from "
        f"{format_name_list(names if any(names) else range(len(names)), 12)}. If each column is a "
        "gene set, pass format='gmx'."
    )


def _contains_term_ids(column: pd.Series) -> bool:
    """Return whether `column` has GO ids, or FunCat codes that are distinguishable from numbers."""
    cells = [
        cell for cell in column.iloc[:1000].unique() if cell and cell not in MISSING_TERM_TOKENS
    ]
    has_unambiguous_id = any(cell.startswith(("GO:", "0")) or cell.count(".") > 1 for cell in cells)
    return has_unambiguous_id and all(map(TERM_IDS.match, cells))


def add_qualifiers(
    annotations: Annotations, headings: tuple[str, ...], other_cells: pd.DataFrame
) -> None:
    """Add the evidence, aspect and taxon columns to `annotations`, and drop negated pairs."""
    is_negated = pd.Series(False, other_cells.index)
    for column in other_cells.columns:
        heading, cells = headings[column], other_cells[column]
        for name, pattern in ATTRIBUTE_HEADINGS.items():
            if pattern.match(heading):
                annotations.pairs[name] = cells
        if QUALIFIER_HEADING.match(heading):
            is_negated |= cells.str.match(r"NOT\b")
    annotations.drop_pairs(is_negated, "they are qualified NOT")


def filter_species(annotations: Annotations, taxon: str | int | None) -> None:
    """Keep the pairs of `taxon`. If `taxon` is None, reject a file with several species."""
    if "taxon" not in annotations.pairs:
        if taxon is not None:
            raise InputError(f"taxon={taxon!r} was passed, but the file has no taxon column.")
        return
    cells = annotations.pairs["taxon"].str.extract(r"(?:taxon:)?([^|]*)", expand=False)
    species = map_unique(cells, lambda cell: cell.split() if SPECIES_CODES.match(cell) else [cell])
    fractions = species.explode().value_counts() / max(len(species), 1)
    if taxon is not None:
        if str(taxon) not in fractions:
            raise InputError(
                f"taxon={taxon!r} is not in this file, which has "
                f"{format_name_list(fractions.index)}."
            )
        is_other_species = species.map(lambda names: str(taxon) not in names)
        annotations.drop_pairs(is_other_species, "they are of other species")
    elif 1 - fractions.max() > MAX_OTHER_SPECIES_FRACTION:
        raise InputError(
            f"The file contains several species: {format_name_list(fractions.index)}. Select one "
            "with taxon=."
        )
