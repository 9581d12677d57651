"""Match the data's gene names to a reference that may use other identifiers."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from biocv.core import InputError, format_name_list

# Match priorities; lower is better. An alias table uses the ranks 0, 1 and 2.
EXACT_RANK, CASE_INSENSITIVE_RANK = -2, -1
SYMBOL_RANK = 1
MIN_SHARED_GENES = 50  # between two data sets of cells

UNANNOTATED = "no annotation"
AMBIGUOUS = "fits several genes"
DUPLICATE_GENE = "another name is the same gene"
SPREADSHEET_DATE = "turned into a date by a spreadsheet"

# An Ensembl or RefSeq id with its version, and an Entrez id formatted as a float.
_VERSIONED_ID_PATTERN = re.compile(r"^((?:ens[a-z]*|[nx][mrp]_)\d+)\.\d+$|^(\d+)\.0$")
_MONTH_PATTERN = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE_PATTERN = re.compile(
    rf"\d\d?[-/. ]{_MONTH_PATTERN}(?:[-/. ]\d{{2,4}})?|{_MONTH_PATTERN}[-/. ]\d\d?"
    r"|\d{4}-\d\d-\d\d(?:[ T][\d:]+)?|\d\d?[/.]\d\d?[/.]\d{2,4}",
    re.IGNORECASE,
)


def as_alias_table(aliases: object) -> pd.DataFrame:
    """Normalise `{alias: gene}`, or a table with `alias`, `object` and optionally `rank`."""
    if isinstance(aliases, Mapping | pd.Series):
        aliases = pd.DataFrame(list(aliases.items()), columns=["alias", "object"])
    if not (isinstance(aliases, pd.DataFrame) and {"alias", "object"} <= set(aliases.columns)):
        raise InputError(
            "`aliases` must be a file path, a dict from alias to gene, or a DataFrame with "
            "the columns 'alias' and 'object', as `io.read_aliases` returns."
        )
    table = aliases if "rank" in aliases else aliases.assign(rank=SYMBOL_RANK)
    return table[["alias", "object", "rank"]].dropna()


def match_names(
    names: pd.Index,
    reference_names: pd.Index,
    reference_aliases: pd.DataFrame | None,
    user_aliases: pd.DataFrame | None,
) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Return each name's index in `reference_names` or -1, and the cause of each -1.

    `reference_aliases` holds aliases of the reference's genes. `user_aliases` may use a third
    identifier type, through which it links the two sides.
    """
    names, reference_names = names.astype(str), reference_names.astype(str)
    rows = reference_names.get_indexer(names)
    rank, causes = np.full(len(names), EXACT_RANK), np.full(len(names), UNANNOTATED, dtype=object)
    unmatched = np.flatnonzero(rows < 0)
    if len(unmatched):
        resolved = _resolve_aliases(
            _build_alias_candidates(reference_names, reference_aliases, user_aliases)
        ).reindex(_normalize_names(names[unmatched]))
        rank[unmatched] = resolved["rank"].fillna(0)
        rows[unmatched] = reference_names.get_indexer(resolved["object"])
        causes[unmatched[resolved["ambiguous"].eq(True)]] = AMBIGUOUS
        dates = unmatched[names[unmatched].str.fullmatch(_DATE_PATTERN)]
        rows[dates], causes[dates] = -1, SPREADSHEET_DATE
    if pd.Index(rows[rows >= 0]).has_duplicates:
        matches = pd.DataFrame({"row": rows, "rank": rank})
        is_outranked = matches["rank"] > matches.groupby("row")["rank"].transform("min")
        is_duplicate = (rows >= 0) & (is_outranked | matches.duplicated(keep=False)).to_numpy()
        rows[is_duplicate], causes[is_duplicate] = -1, DUPLICATE_GENE
    return rows, causes


def match_shared_genes(
    name_variants: Sequence[pd.Index],
    other_variants: Sequence[pd.Index],
    aliases: pd.DataFrame | None,
    min_shared: int | None,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the paired indices of two data sets' common genes, by the best pair of name variants.

    A name that occurs twice in a data set is ambiguous, and is not matched.
    """
    matches = []
    for other_names in other_variants:
        unique_indices = np.flatnonzero(~other_names.duplicated(keep=False))
        for names in name_variants:
            rows, _ = match_names(names, other_names[unique_indices], None, aliases)
            matches.append((np.flatnonzero(rows >= 0), unique_indices[rows[rows >= 0]]))
    indices, other_indices = max(matches, key=lambda match: len(match[0]))
    min_shared = MIN_SHARED_GENES if min_shared is None else max(min_shared, 3)
    if len(indices) < min_shared:
        raise InputError(
            f"Too few genes in common: {len(indices)}; expected at least {min_shared} "
            f"(min_shared=). `adata` has {format_name_list(name_variants[0])}; the other data has "
            f"{format_name_list(other_variants[0])}. If the identifier types differ, pass aliases= "
            "or gene_symbols=."
        )
    return indices, other_indices


def _normalize_names(names: pd.Index | pd.Series) -> list[str]:
    return [
        _VERSIONED_ID_PATTERN.sub(r"\1\2", str(name).strip().casefold()) for name in names.tolist()
    ]


def _normalize_alias_table(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(alias=_normalize_names(table["alias"]), object=table["object"].astype(str))


def _build_identity_aliases(genes: ArrayLike, rank: int) -> pd.DataFrame:
    return _normalize_alias_table(pd.DataFrame({"alias": genes, "object": genes, "rank": rank}))


def _build_alias_candidates(
    reference_names: pd.Index,
    reference_aliases: pd.DataFrame | None,
    user_aliases: pd.DataFrame | None,
) -> pd.DataFrame:
    """List every normalised alias with its gene, spelt as in `reference_names` if present."""
    candidates = _build_identity_aliases(reference_names, CASE_INSENSITIVE_RANK)
    if reference_aliases is not None:
        candidates = pd.concat([candidates, _normalize_alias_table(reference_aliases)])
    if user_aliases is None or user_aliases.empty:
        return candidates
    user_aliases = pd.concat(
        [
            _build_identity_aliases(user_aliases["object"].unique(), 0),
            _normalize_alias_table(user_aliases),
        ],
        ignore_index=True,
    )
    # Map each gene of `user_aliases` to the reference gene that its name resolves to, or else to
    # the one whose name resolves to it. An unmapped gene keeps its aliases, so that none of them
    # is resolved as a synonym of another gene.
    forward = (
        _resolve_aliases(candidates[candidates["rank"] <= SYMBOL_RANK])["object"].dropna().to_dict()
    )
    user_matches = (
        _resolve_aliases(user_aliases)
        .reindex(_normalize_names(reference_names))
        .reset_index(drop=True)
    )
    links = pd.DataFrame(
        {"alias": user_matches["object"], "object": reference_names, "rank": user_matches["rank"]}
    )
    backward = _resolve_aliases(links.dropna())["object"].dropna().to_dict()
    genes = [
        forward.get(key) or backward.get(gene) or f"{gene} (not known)"
        for key, gene in zip(
            _normalize_names(user_aliases["object"]), user_aliases["object"].tolist(), strict=True
        )
    ]
    return pd.concat([candidates, user_aliases.assign(object=genes)])


def _resolve_aliases(candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the best-ranked gene per alias; the gene is missing if several tie."""
    candidates = candidates.sort_values("rank").drop_duplicates(["alias", "object"])
    candidates = candidates.assign(ambiguous=candidates.duplicated(["alias", "rank"], keep=False))
    resolved = candidates.drop_duplicates("alias").set_index("alias")
    return resolved.assign(object=resolved["object"].mask(resolved["ambiguous"]))
