"""The reader of gene sets: format detection, filtering and propagation along an ontology."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from biocv.core import Grouping, InputError, check_choice, format_name_list
from biocv.io._annotations import GENE_ONTOLOGY, Annotations, map_unique
from biocv.io._gene_set_formats import (
    GAF_START,
    INTERPROSCAN_COLUMNS,
    INTERPROSCAN_START,
    is_gmt,
    is_gmx,
    is_slim_mapping,
    parse_funcat_fasta,
    parse_gaf,
    parse_gmt,
    parse_gmx,
    parse_gpad,
    parse_interproscan,
    parse_slim_mapping,
)
from biocv.io._gene_term_table import filter_species, is_wego, parse_pairs
from biocv.io._ontology import GO_ROOTS, Ontology, read_ontology
from biocv.io._table import Table, parse_table
from biocv.io._text import PathLike, get_suffix, read_text

FORMATS = (None, "gaf", "gmt", "gmx", "fasta", "slim", "table")
ASPECTS = {"P": "biological_process", "F": "molecular_function", "C": "cellular_component"}
ASPECT_NAMES = ASPECTS | {"BP": ASPECTS["P"], "MF": ASPECTS["F"], "CC": ASPECTS["C"]}
ASPECT_NAMES |= {name.upper(): name for name in ASPECTS.values()}
ASPECT_NAMES |= {name.partition("_")[2].upper(): name for name in ASPECTS.values()}  # gene2go's
# Number of characters used for format detection; enough to extend past leading comments.
SNIFF_LENGTH = 20_000
GPAD_VERSION = re.compile(r"^!\s*gpa?d?-version:\s*(\d)", re.MULTILINE)
GO_SOURCE = re.compile(r"(?<=GO:\d{7})\([\w,]+\)")  # InterProScan writes GO:0005515(InterPro)


def read_groups(
    path: PathLike | pd.DataFrame,
    *,
    ontology: PathLike | None = None,
    aspect: str | Collection[str] | None = None,
    evidence: str | Collection[str] | None = None,
    exclude_evidence: str | Collection[str] = (),
    slim: PathLike | Collection[str] | None = None,
    columns: Sequence[str | int] | None = None,
    taxon: str | int | None = None,
    merge_case: bool = True,
    format: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
) -> Grouping:
    r"""Read gene sets from GMT, GAF, SGD's GO slim mapping, FunCat or a gene/term table.

    Annotations that are negated (NOT), have the evidence code ND (no data) or refer to a root term
    are uninformative, and are dropped. A gene with no remaining annotation is not observed.

    Parameters
    ----------
    path
        The file, gzipped or not, or a DataFrame with the columns `source` (the set) and `target`.
    ontology
        An OBO file or the FunCat scheme. Annotations are then propagated to all ancestor terms
        along `is_a` and `part_of`, and outdated ids are mapped by `alt_id` and `replaced_by`.
    aspect
        Keep only these branches of GO: `"P"`, `"F"` and `"C"`, or `"BP"`, `"MF"` and `"CC"`.
    evidence
        Keep only these evidence codes.
    exclude_evidence
        Drop these evidence codes, such as `"IEA"`.
    slim
        Keep only these terms, after propagation: an OBO file, the name of a subset of the
        ontology such as `"goslim_yeast"`, or ids. An annotated gene outside them is in no group.
    columns
        The gene and term columns of a table, as names or 0-based indices. By default they are
        inferred.
    taxon
        The species to keep from a multi-species file, as the file identifies it, such as 9606.
    merge_case
        Merge gene names that differ only in case. The symbols of a GAF are never merged.
    format
        `"gaf"`, `"gmt"`, `"gmx"` (one set per column), `"fasta"`, `"slim"` or `"table"`. By default
        it is detected from the content.
    header, sheet
        As in `read_expression`.

    Returns
    -------
    Grouping
        Genes x terms, in which a gene may have several terms. `titles` names the terms, `aliases`
        has the gene aliases, `notes` counts what was dropped, and `source` names the files
        with their versions. Pass it as `reference=`.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "funcat.tsv"
    >>> _ = path.write_text("YBL036c\t01.10\nYBL036C\t01.1\n")
    >>> read_groups(path).to_sets()
    {'01.10': {'YBL036C'}, '01.1': {'YBL036C'}}
    """
    check_choice("format", format, FORMATS)
    if columns is not None and (isinstance(columns, str) or len(columns) != 2):
        raise InputError(f"columns={columns!r} must name two columns: (gene, term).")
    if isinstance(path, pd.DataFrame):
        input_name, annotations = (
            "The DataFrame",
            _parse_frame(path, columns or ("target", "source")),
        )
    else:
        input_name, annotations = (
            Path(path).name,
            _parse_file(Path(path), format, columns, header, sheet),
        )
    filter_species(annotations, taxon)
    if merge_case and annotations.aliases is None:
        annotations.merge_case_variants()
    if annotations.aliases is None:
        genes = set(annotations.pairs["gene"].unique())
    else:
        genes = set(annotations.aliases["object"].unique())
    hierarchy = None if ontology is None else read_ontology(Path(ontology))
    _filter_evidence(
        annotations, _to_uppercase_list(evidence), _to_uppercase_list(exclude_evidence)
    )
    if hierarchy is not None:
        _update_terms(annotations, hierarchy)
    elif "evidence" in annotations.pairs:
        annotations.notes.append(
            "No ontology was given, so genes are not propagated to parent terms."
        )
    roots = GO_ROOTS if hierarchy is None else hierarchy.roots
    annotations.drop_pairs(
        annotations.pairs["term"].isin(roots), "a root or an unclassified term says nothing"
    )
    namespaces = {_resolve_namespace(code) for code in _to_uppercase_list(aspect)}
    if namespaces:
        _filter_aspect(annotations, namespaces, hierarchy)
    if not annotations.pairs["term"].astype(bool).any():
        raise InputError(" ".join([f"{input_name} has no usable annotation.", *annotations.notes]))
    grouping = _build_grouping(annotations.pairs)
    if hierarchy is not None:
        grouping = _propagate_annotations(grouping, hierarchy, namespaces)
    if slim is not None:
        grouping = _restrict_to_slim(grouping, slim, hierarchy)
    if unannotated_genes := sorted(genes.difference(annotations.pairs["gene"].unique())):
        annotations.notes.append(
            f"{len(unannotated_genes):,} genes have no annotation left: "
            f"{format_name_list(unannotated_genes)}."
        )
    all_titles = annotations.titles | ({} if hierarchy is None else hierarchy.titles)
    titles = {term: all_titles[term] for term in grouping.groups.tolist() if term in all_titles}
    origin = "a table" if isinstance(path, pd.DataFrame) else input_name
    return replace(
        grouping,
        titles=titles,
        aliases=annotations.aliases,
        notes=tuple(annotations.notes),
        source=_describe_source(origin, annotations, hierarchy, grouping.groups),
    )


def _describe_source(
    origin: str, annotations: Annotations, hierarchy: Ontology | None, terms: pd.Index
) -> str:
    """Describe the reference for a methods section, with the versions that its files state."""
    vocabulary = annotations.vocabulary or (hierarchy and hierarchy.vocabulary)
    if all(str(term).startswith("GO:") for term in terms):
        vocabulary = GENE_ONTOLOGY
    description = f"the {vocabulary} annotations in {origin}" if vocabulary else origin
    if annotations.date:
        description += f" of {annotations.date}"
    if hierarchy is not None:
        description += f", with the ontology {hierarchy.source}"
    return description


def _parse_file(
    path: Path,
    format: str | None,
    columns: Sequence[str | int] | None,
    header: int | None,
    sheet: str | None,
) -> Annotations:
    text = read_text(path, sheet)
    text_prefix = text[:SNIFF_LENGTH].lstrip()
    if format is None:
        format = "table" if columns is not None else _detect_text_format(path, text_prefix)
    if format == "gaf":
        return parse_gaf(path, text)
    if format == "fasta":
        return parse_funcat_fasta(path, text)
    if "(" in text:
        text = GO_SOURCE.sub("", text)
    if INTERPROSCAN_START.match(text_prefix):
        indices = [column for column in columns or () if isinstance(column, int)]
        return parse_interproscan(text, indices if len(indices) == 2 else INTERPROSCAN_COLUMNS)
    if format is None and (version := GPAD_VERSION.search(text_prefix)):
        return parse_gpad(path, text, int(version[1]))
    if format == "gmx":
        return parse_gmx(path, text)
    table = parse_table(path, text)
    format = format or _detect_table_format(table)
    if format == "gmt":
        return parse_gmt(table)
    if format == "gmx":
        return parse_gmx(path, text)
    table = table.parse_header(header, required=False)
    return parse_slim_mapping(table) if format == "slim" else parse_pairs(table, columns)


def _detect_text_format(path: Path, text_prefix: str) -> str | None:
    """Detect the formats that are parsed from raw text instead of a `Table`."""
    if "\n[Term]" in f"\n{text_prefix}" or text_prefix.startswith("# Functional Class"):
        raise InputError(
            f"{path.name} is an ontology and has no gene annotations. Read an annotation file, "
            "and pass this file as ontology=."
        )
    if GAF_START.search(text_prefix):
        return "gaf"
    if get_suffix(path) == ".gmx":
        return "gmx"
    return "fasta" if text_prefix.startswith(">") else None


def _detect_table_format(table: Table) -> str:
    if is_slim_mapping(table):
        return "slim"
    if is_gmx(table):
        return "gmx"
    if is_wego(table):
        raise InputError(
            f"{table.path.name} is in WEGO format (a gene, then one GO id per cell), which is not "
            "supported. Put each gene's ids in one comma-separated cell."
        )
    return "gmt" if get_suffix(table.path) == ".gmt" or is_gmt(table) else "table"


def _parse_frame(frame: pd.DataFrame, columns: Sequence[str | int]) -> Annotations:
    if not set(columns) <= set(frame.columns):
        raise InputError(
            f"The DataFrame has the columns {format_name_list(frame.columns, 12)}; expected "
            f"{format_name_list(columns)}. Select its gene and term columns with columns=(gene, "
            "term)."
        )
    cells = frame[list(columns)].reset_index(drop=True)
    gene, term = (cells[column].astype(str) for column in columns)
    annotations = Annotations(pd.DataFrame({"gene": gene, "term": term}))
    annotations.drop_pairs(cells.isna().any(axis="columns"), "the gene or term is missing")
    if "weight" in frame:
        annotations.notes.append("Weights were not used: every target counts as a full member.")
    return annotations


def _to_uppercase_list(value: str | Collection[str] | None) -> list[str]:
    if isinstance(value, str):
        return [value.upper()]
    return [name.upper() for name in value or ()]


def _resolve_namespace(aspect: str) -> str:
    check_choice("aspect", aspect, ASPECT_NAMES)
    return ASPECT_NAMES[aspect]


def _filter_evidence(
    annotations: Annotations, included_codes: list[str], excluded_codes: list[str]
) -> None:
    if "evidence" not in annotations.pairs:
        if included_codes or excluded_codes:
            raise InputError(
                "`evidence` and `exclude_evidence` require evidence codes, but the file has "
                "none. Use a GAF."
            )
        return
    excluded_codes = list(dict.fromkeys(["ND", *excluded_codes]))
    annotations.drop_pairs(
        annotations.pairs["evidence"].isin(excluded_codes),
        f"their evidence is {' or '.join(excluded_codes)}",
    )
    if included_codes:
        annotations.drop_pairs(
            ~annotations.pairs["evidence"].isin(included_codes),
            f"their evidence is not {format_name_list(included_codes, 9)}",
        )


def _filter_aspect(
    annotations: Annotations, included_namespaces: set[str], hierarchy: Ontology | None
) -> None:
    if "aspect" in annotations.pairs:
        namespaces = map_unique(
            annotations.pairs["aspect"], lambda name: ASPECT_NAMES.get(name.upper())
        )
    elif hierarchy is not None and hierarchy.namespaces:
        namespaces = map_unique(annotations.pairs["term"], hierarchy.namespaces.get)
    else:
        raise InputError(
            "`aspect` requires each term's aspect, but the file has none. Pass GO as `ontology`."
        )
    annotations.drop_pairs(
        ~namespaces.isin(included_namespaces),
        f"they are not {' or '.join(sorted(included_namespaces))}",
    )


def _update_terms(annotations: Annotations, hierarchy: Ontology) -> None:
    """Replace outdated term ids, and drop those that the ontology cannot resolve."""
    terms = [term for term in annotations.pairs["term"].unique().tolist() if term]
    replacements = {
        term: hierarchy.resolve_term(term) for term in terms if term not in hierarchy.titles
    }
    unresolved_terms = [term for term, successors in replacements.items() if not successors]
    if terms and len(unresolved_terms) == len(terms):
        raise InputError(
            "The ontology has none of the file's terms. The file has "
            f"{format_name_list(terms, 3)}, and the ontology "
            f"{format_name_list(hierarchy.titles, 3)}."
        )
    reason = (
        f"their terms are obsolete or not in the ontology ({format_name_list(unresolved_terms, 3)})"
    )
    annotations.drop_pairs(annotations.pairs["term"].isin(unresolved_terms), reason)
    if n_replaced := len(replacements) - len(unresolved_terms):
        annotations.notes.append(f"{n_replaced} old term ids were replaced by their current ones.")
        updated = map_unique(annotations.pairs["term"], lambda term: replacements.get(term, term))
        annotations.pairs = annotations.pairs.assign(term=updated).explode(
            "term", ignore_index=True
        )


def _build_grouping(pairs: pd.DataFrame) -> Grouping:
    return Grouping.from_pairs(pairs["gene"], pairs["term"].mask(pairs["term"] == ""))


def _propagate_annotations(
    direct_grouping: Grouping, hierarchy: Ontology, namespaces: set[str]
) -> Grouping:
    """Propagate annotations to ancestor terms: (genes x terms) @ (terms x ancestors)."""
    ancestors = hierarchy.compute_ancestors(direct_grouping.groups.tolist())
    terms = sorted(ancestors.keys() - hierarchy.roots)
    if namespaces and hierarchy.namespaces:  # part_of can lead into another aspect
        terms = [term for term in terms if hierarchy.namespaces.get(term) in namespaces]
    term_indices = {term: index for index, term in enumerate(terms)}
    ancestor_indices = [
        [term_indices[t] for t in ancestors[term] if t in term_indices]
        for term in direct_grouping.groups.tolist()
    ]
    indptr = np.cumsum([0, *map(len, ancestor_indices)])
    indices = np.fromiter(
        (c for row in ancestor_indices for c in row), dtype=np.int64, count=indptr[-1]
    )
    ancestry = sparse.csr_array(
        (np.ones(indptr[-1]), indices, indptr), (len(ancestor_indices), len(terms))
    )
    members = direct_grouping.matrix @ ancestry
    members.data[:] = 1
    return Grouping.from_membership(members, objects=direct_grouping.objects, groups=terms)


def _restrict_to_slim(
    grouping: Grouping, slim: PathLike | Collection[str], hierarchy: Ontology | None
) -> Grouping:
    if hierarchy is None:
        raise InputError(
            "`slim` requires `ontology`, to propagate annotations to the slim's terms."
        )
    terms: Collection[str]
    if not isinstance(slim, str | os.PathLike):
        terms = slim
    elif slim in hierarchy.subsets:
        terms = hierarchy.subsets[str(slim)]
    elif Path(slim).is_file():
        terms = read_ontology(Path(slim)).titles
    else:
        subsets = format_name_list(hierarchy.subsets, 12)
        raise InputError(
            f"slim={slim!r} is neither a file nor a subset of the ontology: {subsets}."
        )
    is_in_slim = grouping.groups.isin(
        [current_term for term in terms for current_term in hierarchy.resolve_term(term)]
    )
    if not is_in_slim.any():
        raise InputError(
            f"No gene belongs to a term of the slim, which has {format_name_list(terms)}."
        )
    return grouping.take_groups(np.flatnonzero(is_in_slim))
