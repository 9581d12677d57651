"""The protein tables of DIA-NN, MaxQuant, FragPipe, Spectronaut and Proteome Discoverer."""

import re
from dataclasses import replace

from biocv.io._table import Table

# A column that identifies each program, and its sample columns in order of preference.
SAMPLE_HEADINGS = {
    "Majority protein IDs": (
        r"LFQ intensity .+",
        r"Reporter intensity corrected \d+ .+",
        r"Reporter intensity corrected \d+",
        r"Intensity .+",
    ),
    "Protein Probability": (r".+ MaxLFQ Intensity", r".+(?<! Unique)(?<! Total) Intensity"),
    "PG.ProteinGroups": (r".+\.PG\.Quantity",),
    "PG.ProteinAccessions": (r".+\.PG\.Quantity",),
    "# PSMs": (r"Abundances \(Normalized\):? .+", r"Abundance:? F\d.*"),
    "Protein.Group": (
        r"(?!(Protein|Precursor|N|First|Stripped|Modified)\.[A-Z]|(Genes|Proteotypic)\Z).+",
    ),
}
DIANN_REPORT_HEADINGS = {"Run", "Precursor.Id"}  # of the long report, which has no sample columns
NAME_HEADINGS = ("Precursor.Id", "Protein.Group", "Protein IDs", "Accession")
MAXQUANT_FLAGS = ("Reverse", "Potential contaminant", "Contaminant", "Only identified by site")


def find_intensity_columns(table: Table) -> list[int]:
    """Return the indices of the samples' intensities; empty unless a known program wrote them."""
    if set(table.columns) >= DIANN_REPORT_HEADINGS:
        raise table.make_error(
            0, "this is DIA-NN's report with one row per run and precursor. Read its pg_matrix.tsv."
        )
    for heading, patterns in SAMPLE_HEADINGS.items():
        for pattern in patterns if heading in table.columns else ():
            if columns := [
                i for i, name in enumerate(table.columns) if re.fullmatch(pattern, name)
            ]:
                return columns
    return []


def find_protein_name_column(table: Table) -> int:
    """Return the index of the column that identifies each protein or precursor."""
    return next((table.columns.index(name) for name in NAME_HEADINGS if name in table.columns), 0)


def drop_flagged_proteins(table: Table) -> Table:
    """Drop the decoys, contaminants and site-only identifications that MaxQuant marks with "+"."""
    columns = [index for index, name in enumerate(table.columns) if name in MAXQUANT_FLAGS]
    if not columns:
        return table
    cells = table.get_first_columns(max(columns) + 1)
    flags = zip(*(cells[column] for column in columns), strict=True)
    rows = [row for row, row_flags in enumerate(flags) if "+" not in row_flags]
    if not 0 < len(rows) < len(table.records):
        return table
    note = f"{len(table.records) - len(rows):,} rows that MaxQuant flags were left out."
    records, lines = [table.records[row] for row in rows], [table.lines[row] for row in rows]
    return replace(table, records=records, lines=lines, notes=(*table.notes, note))
