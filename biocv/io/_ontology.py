"""Term hierarchies: an OBO ontology or the FunCat scheme."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from biocv.core import InputError, check_limit, format_name_list
from biocv.io._annotations import FUNCAT, FUNCAT_CODE
from biocv.io._text import read_text

GO_ROOTS = frozenset(["GO:0008150", "GO:0003674", "GO:0005575"])
FUNCAT_UNCLASSIFIED = frozenset(["98", "99"])  # "not yet clear-cut" and "unclassified"
# Only a fifth of an OBO file's lines are needed, so one regular expression extracts them.
OBO_LINE = re.compile(
    r"\n(\[|id:|name:|namespace:|is_a:|relationship: *part_of |alt_id:|replaced_by:|subset:|"
    r"is_obsolete:)[ \t]*([^\n]*)"
)
SCHEME_LINE = re.compile(rf'^[ "]*({FUNCAT_CODE})"?[ \t,;]+"?([^\n]*?)[ \t"]*$', re.MULTILINE)
OBO_RELEASE = re.compile(r"^data-version:[ \t]*(?:\S*releases/)?([^\s/]+)", re.MULTILINE)
SCHEME_RELEASE = re.compile(r"\A#[^\n]*Version +([\d.]+)")
MAX_ANCESTOR_PAIRS = 50_000_000


@dataclass
class Ontology:
    """Terms and their parents.

    Attributes
    ----------
    titles
        The name of every non-obsolete term.
    parents
        Each term's parents by `is_a` and `part_of`, never by `has_part` or `regulates`.
    roots
        The uninformative terms: roots and unclassified categories.
    successors
        The replacements of each alternative or obsolete id.
    namespaces
        Each term's aspect.
    subsets
        The terms of each slim.
    vocabulary
        The name of the controlled vocabulary, if the format implies one.
    source
        The file's name, and its release if it states one.
    """

    titles: dict[str, str] = field(default_factory=dict)
    parents: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    roots: frozenset[str] = GO_ROOTS
    successors: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    namespaces: dict[str, str] = field(default_factory=dict)
    subsets: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    vocabulary: str = ""
    source: str = ""

    def resolve_term(self, term: str) -> list[str]:
        """Resolve `term` by `alt_id` and `replaced_by` to zero or more non-obsolete terms."""
        if term in self.titles:
            return [term]
        visited = [term]
        for visited_term in visited:
            if visited_term not in self.titles:
                visited += [
                    successor
                    for successor in self.successors.get(visited_term, ())
                    if successor not in visited
                ]
        return [successor for successor in visited if successor in self.titles]

    def compute_ancestors(self, terms: Iterable[str]) -> dict[str, set[str]]:
        """Map each of `terms`, and each ancestor, to the set of itself and its ancestors."""
        import networkx as nx

        graph, queue = nx.DiGraph(), list(terms)
        graph.add_nodes_from(queue)
        for term in queue:  # builds only the subgraph of annotated terms and their ancestors
            for parent in self.parents.get(term, ()):
                for resolved_parent in self.resolve_term(parent):
                    if resolved_parent not in graph:
                        queue.append(resolved_parent)
                    graph.add_edge(resolved_parent, term)
        try:
            order = list(nx.topological_sort(graph))
        except nx.NetworkXUnfeasible:
            cycle = format_name_list(edge[0] for edge in nx.find_cycle(graph))
            raise InputError(f"The ontology has a cycle, through {cycle}. Use go-basic.") from None
        ancestors: dict[str, set[str]] = {}
        pair_count = 0
        for term in order:
            ancestors[term] = {term}.union(*(ancestors[parent] for parent in graph.pred[term]))
            pair_count += len(ancestors[term])
            check_limit(
                "Pairs of a term and an ancestor", pair_count, MAX_ANCESTOR_PAIRS, "Use a slim."
            )
        return ancestors


def read_ontology(path: Path) -> Ontology:
    """Read an OBO file or a FunCat scheme."""
    text = read_text(path)
    if "[Term]" in text:
        ontology, release = _parse_obo(text), OBO_RELEASE.search(text, endpos=text.index("[Term]"))
    else:
        ontology, release = _parse_scheme(text), SCHEME_RELEASE.search(text)
    ontology.source = f"{path.name}, release {release[1]}" if release else path.name
    if not ontology.titles:
        raise InputError(
            f"{path.name} is neither an OBO file with [Term] stanzas nor a FunCat scheme with a "
            "code and a name on each line."
        )
    return ontology


def _parse_obo(text: str) -> Ontology:
    ontology, term, in_term, obsolete_terms = Ontology(), "", False, []
    for tag, value in OBO_LINE.findall(f"\n{text}"):
        if tag == "[":
            term, in_term = "", value.startswith("Term]")
            continue
        token = value.partition(" ")[0]  # comments and qualifiers follow
        if not term:
            if tag == "id:" and in_term and token:
                term = token
                ontology.titles[term] = term  # default until the name tag is parsed
        elif tag == "is_a:" or tag.startswith("relationship"):
            ontology.parents[term].append(token)
        elif tag == "name:":
            ontology.titles[term] = value.partition(" ! ")[0].strip()
        elif tag == "namespace:":
            ontology.namespaces[term] = token
        elif tag == "subset:":
            ontology.subsets[token].append(term)
        elif tag == "alt_id:":
            ontology.successors[token].append(term)
        elif tag == "replaced_by:":
            ontology.successors[term].append(token)
        elif tag == "is_obsolete:" and token == "true":
            obsolete_terms.append(term)
    for term in obsolete_terms:
        ontology.titles.pop(term, None)
    ontology.roots |= _find_namespace_roots(ontology)
    return ontology


def _find_namespace_roots(ontology: Ontology) -> set[str]:
    """Find the terms that have children and are the only parentless term of their namespace."""
    parentless_terms = defaultdict(list)
    for term in ontology.titles.keys() - ontology.parents.keys():
        parentless_terms[ontology.namespaces.get(term)].append(term)
    parent_terms = {parent for parents in ontology.parents.values() for parent in parents}
    return {terms[0] for terms in parentless_terms.values() if len(terms) == 1} & parent_terms


def _parse_scheme(text: str) -> Ontology:
    titles = dict(SCHEME_LINE.findall(text))
    parents = {
        code: [code[:end] for end, character in enumerate(code) if character == "."]
        for code in titles
    }
    return Ontology(titles, parents, FUNCAT_UNCLASSIFIED, vocabulary=FUNCAT)
