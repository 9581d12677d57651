"""Gene-term pairs: the intermediate representation of every gene set format."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from biocv.core import format_name_list
from biocv.io._aliases import ORF_PATTERN

GENE_ONTOLOGY, FUNCAT = "Gene Ontology", "MIPS FunCat"
GO_ID, FUNCAT_CODE = r"GO:\d{7}", r"\d\d(?:\.\d+)*"
# A cell with one or more delimited term ids.
TERM_IDS = re.compile(rf"(?:{GO_ID}|{FUNCAT_CODE})(?:\s*[;,|]\s*(?:{GO_ID}|{FUNCAT_CODE}))*;?\Z")


@dataclass
class Annotations:
    """The parsed content of an annotation file, before conversion to a `Grouping`.

    Attributes
    ----------
    pairs
        The columns `gene` and `term`, and `aspect` and `evidence` if the file has them. A gene
        whose term is "" is observed but belongs to no group.
    titles, aliases, notes
        As in `Grouping`.
    vocabulary
        The name of the controlled vocabulary, if the format implies one.
    date
        The release date of the annotations, if the file states one.
    """

    pairs: pd.DataFrame
    titles: dict = field(default_factory=dict)
    aliases: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    vocabulary: str = ""
    date: str = ""

    def drop_pairs(self, mask: pd.Series, reason: str) -> None:
        """Remove the pairs where `mask` is True, and record their count and `reason` in `notes`."""
        if mask.any():
            self.notes.append(f"{mask.sum():,} annotations were dropped: {reason}.")
            self.pairs = self.pairs[~mask]

    def merge_case_variants(self) -> None:
        """Normalise the case of gene names: upper case for yeast ORFs, else the first spelling."""
        spellings: dict[str, list[str]] = {}
        for name in self.pairs["gene"].unique().tolist():
            spellings.setdefault(name.upper(), []).append(name)
        canonical_names = {
            upper: upper if upper in names or ORF_PATTERN.match(upper) else names[0]
            for upper, names in spellings.items()
        }
        self.pairs = self.pairs.assign(
            gene=map_unique(self.pairs["gene"], lambda name: canonical_names[name.upper()])
        )
        if merged := ["/".join(names) for names in spellings.values() if len(names) > 1]:
            self.notes.append(
                f"{len(merged)} genes spelt in two cases were merged: {format_name_list(merged)}."
            )


def split_ids(cell: str) -> list[str]:
    """Split a cell that matches `TERM_IDS` into term ids."""
    return re.findall(r"[^\s;,|]+", cell)


def map_unique(
    column: pd.Series, function: Callable[[str], object], dtype: type = object
) -> pd.Series:
    """Map `function` over `column`, evaluating it once per unique value."""
    codes, values = pd.factorize(column)
    results: np.ndarray = np.fromiter(
        map(function, values.tolist()), dtype=dtype, count=len(values)
    )
    return pd.Series(results[codes], index=column.index, dtype=dtype)
