"""Readers of gene alias tables."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from biocv.core import InputError, format_name_list
from biocv.io._table import MISSING_TOKENS, parse_table
from biocv.io._text import PathLike, read_text

IDENTIFIER_RANK, SYMBOL_RANK, SYNONYM_RANK = range(3)
# A yeast systematic name. Its canonical form is upper case.
ORF_PATTERN = re.compile(r"(?:Y[A-P][LR]\d{3}[WC](?:-[A-Z]|\d)?|Q0\d{3})\Z", re.IGNORECASE)
SGD_ID = re.compile(r"S\d{9}\Z")
SGD_FEATURES_COLUMN_COUNT = 16
GENE_INFO_COLUMNS = ("#tax_id", "GeneID", "Symbol", "LocusTag", "Synonyms")
SYNONYM_HEADING = re.compile("alias|synonym|previous", re.IGNORECASE)


def read_aliases(path: PathLike, *, header: int | None = None) -> pd.DataFrame:
    r"""Read gene aliases, in the format of `Grouping.aliases`.

    Parameters
    ----------
    path
        SGD's `SGD_features.tab`, NCBI's `gene_info`, or a table with a gene in its first column and
        aliases in the others. A cell may list several, delimited by `|`, `;` or `,`. If any column
        headings denote ids, symbols or synonyms, only those columns are read. Otherwise all columns
        are read as synonyms.
    header
        As in `read_expression`.

    Returns
    -------
    DataFrame
        One row per alias: the `alias`, the gene that it denotes as `object`, and its `rank`, which
        is 0 for an id or systematic name, 1 for a symbol and 2 for a synonym.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "names.tsv"
    >>> _ = path.write_text("ORF\tsymbol\taliases\nYAL040C\tCLN3\tWHI1|DAF1\n")
    >>> read_aliases(path).set_index("alias")["rank"].to_dict()
    {'YAL040C': 0, 'CLN3': 1, 'WHI1': 2, 'DAF1': 2}
    """
    path = Path(path)
    table = parse_table(path, read_text(path))
    if all(
        len(row) == SGD_FEATURES_COLUMN_COUNT and SGD_ID.match(row[0]) for row in table.sample_rows
    ):
        return _parse_sgd_features(table.parse_header(0, required=False).to_frame())
    table = table.parse_header(header, required=False)
    if len(table.columns) < 2:
        raise InputError(
            f"{path.name} has one column; expected a gene column and at least one alias column."
        )
    cells = table.to_frame()
    if table.columns == ("alias", "object", "rank"):
        if not (is_valid_rank := cells[2].isin(["0", "1", "2"])).all():
            raise table.make_error(
                int(is_valid_rank.argmin()), "invalid `rank`; expected 0, 1 or 2."
            )
        return build_alias_table(zip(cells[0], cells[1], map(int, cells[2]), strict=True))
    if table.columns[:5] == GENE_INFO_COLUMNS:
        return _parse_gene_info(table.path, cells)
    return _parse_alias_columns(table.columns, cells)


def _parse_sgd_features(cells: pd.DataFrame) -> pd.DataFrame:
    """Parse SGD's table. Only `|` delimits aliases, because symbols such as ARG5,6 have commas."""
    ranks = {3: IDENTIFIER_RANK, 0: IDENTIFIER_RANK, 4: SYMBOL_RANK, 5: SYNONYM_RANK}
    return build_alias_table(
        (name, gene, rank)
        for column, rank in ranks.items()
        for gene, cell in zip(cells[3], cells[column], strict=True)
        for name in cell.split("|")
    )


def _parse_alias_columns(headings: tuple[str, ...], cells: pd.DataFrame) -> pd.DataFrame:
    """Parse a generic alias table, inferring each column's rank from its heading."""
    ranks = {column: _infer_rank(heading) for column, heading in enumerate(headings)}
    gene_column = 1 if ranks[0] == SYNONYM_RANK else 0
    if ranks[gene_column] != SYMBOL_RANK:
        ranks[gene_column] = IDENTIFIER_RANK
    if any(rank is not None for column, rank in ranks.items() if column != gene_column):
        ranks = {column: rank for column, rank in ranks.items() if rank is not None}
    return build_alias_table(
        (name.strip(), gene, SYNONYM_RANK if rank is None else rank)
        for column, rank in ranks.items()
        for gene, cell in zip(cells[gene_column], cells[column], strict=True)
        if cell == gene or (cell not in MISSING_TOKENS and cell != "-")
        for name in re.split(r"[|;]|,(?!\d)", cell)
    )


def _parse_gene_info(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """Parse NCBI's gene_info. Genes are identified by symbol; cross-references rank as ids."""
    if len(species := cells[0].value_counts(normalize=True)) > 1 and species.iloc[0] < 0.99:
        raise InputError(
            f"{path.name} contains several species: {format_name_list(species.index)}. Keep the "
            "rows of one species."
        )
    ranks = {
        1: IDENTIFIER_RANK,
        2: SYMBOL_RANK,
        3: IDENTIFIER_RANK,
        4: SYNONYM_RANK,
        5: IDENTIFIER_RANK,
    }
    return build_alias_table(
        (name.partition(":")[2] if column == 5 else name, gene, rank)
        for column, rank in ranks.items()
        if column in cells
        for gene, cell in zip(cells[2], cells[column], strict=True)
        for name in cell.split("|")
        if name != "-" and not name.startswith("MIM:")  # MIM numbers collide with NCBI gene ids
    )


def build_alias_table(records: Iterable[tuple[str, str, int]]) -> pd.DataFrame:
    """Tabulate `(alias, object, rank)` records, keeping each non-empty pair's minimum rank."""
    table = pd.DataFrame(
        [record for record in records if record[0] and record[1]],
        columns=["alias", "object", "rank"],
    )
    table = table.astype({"rank": int}).sort_values("rank", kind="stable")
    return table.drop_duplicates(["alias", "object"], ignore_index=True)


def _infer_rank(heading: str) -> int | None:
    if SYNONYM_HEADING.search(heading):
        return SYNONYM_RANK
    if re.search(r"id\b|orf|systematic|ensembl|entrez", heading, re.IGNORECASE):
        return IDENTIFIER_RANK
    return SYMBOL_RANK if re.search("symbol|name", heading, re.IGNORECASE) else None
