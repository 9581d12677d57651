import re
from base64 import b64decode
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.cli import main
from biocv.core import MissingKeyError
from biocv.report import render_notebook_html, write_report
from biocv.report._formatting import load_column_labels
from biocv.report._methods import find_cited_references, format_methods
from biocv.report._sections import build_sections
from biocv.report._tables import build_frames
from biocv.results import build_details
from biocv.selection import sample_map_points

FAST_OPTIONS = {"method": "kmeans", "n_restarts": 2, "n_replicates": 2}


def find_figure_names(page):
    return set(re.findall(r'id="(\w+)-figure"', page))


def render_report(result, output_directory):
    return write_report(result, output_directory / "report.html").read_text("utf-8")


def extract_visible_text(page):
    """Return the visible text of `page` on one line."""
    page = re.sub(r"<(script|style)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]+>", "", page.replace("</td>", " "))).split())


def test_report_notebook_and_terminal_start_with_the_same_answers(full_validation, report_path):
    result, page = full_validation[0], report_path.read_text("utf-8")
    questions = ["Which labels to use", "Which clusters to doubt", "What to do next"]
    for summary in (
        extract_visible_text(page),
        extract_visible_text(render_notebook_html(result)),
        " ".join(str(result).split()),
    ):
        offsets = [summary.index(text) for text in ["Five <u>blobs", *questions, "Distances are"]]
        assert offsets == sorted(offsets)
        for text in "\n".join(result.verdict.values()).splitlines():
            assert " ".join(text.split()) in summary
    assert "Davies" not in str(result) and page.index('id="votes') > page.index('id="clusters"')
    for note in [*result.notes, *result.annotation.notes, "Counts were <i>normalised</i>."]:
        assert note in unescape(page)
    assert find_figure_names(page) == {
        *("embedding", "hierarchy", "indices", "tree", "silhouette", "stability"),
        *("annotate", "transport", "matching", "permutation"),
    }
    assert not plt.get_fignums()


def test_to_html_uses_title_argument(full_validation, tmp_path):
    assert "<h1>Mine</h1>" in full_validation[0].to_html(
        tmp_path / "a.html", title="Mine"
    ).read_text("utf-8")


def test_report_formats_numbers_by_magnitude(full_validation, tmp_path):
    annotation = full_validation[0].annotation
    measures = annotation.measures.copy()
    measures.loc["adjusted_rand", ["value", "expected", "z"]] = [0.4812, -0.00001, np.inf]
    measures.loc["mallows", ["value", "p_value"]] = [398.26, 0.0]
    result = replace(full_validation[0], annotation=replace(annotation, measures=measures))
    visible_text = extract_visible_text(render_report(result, tmp_path))
    assert (
        "Adjusted Rand 0.481 0.000 " in visible_text and "Mallows distance 398.3 " in visible_text
    )
    assert not re.search(r"\binf\b|∞|-0\.0+\b|p = 0\b(?!\.)|\b[Ss]upported", visible_text)


def test_column_labels_cover_every_column_and_measure(full_validation, module_validation):
    for result in (full_validation[0], module_validation):
        column_labels = load_column_labels(result)
        assert {
            key for frame in build_frames(result, column_labels).values() for key in frame
        } <= set(column_labels)


def test_report_of_a_million_cells_is_under_8_mb(cells, module_validation, tmp_path):
    """The parts that grow with the data: 20 candidates, 299 nodes, and 300 genes on the map."""
    rng, n = np.random.default_rng(0), 1_000_000
    result = bcv.tl.validate(cells, out=None, n_clusters=range(21, 41), **FAST_OPTIONS)
    objects = result.objects.iloc[rng.integers(250, size=n)]
    points = sample_map_points(rng.normal(size=(n, 2)), objects["cluster"].cat.codes.to_numpy(), 0)
    nodes = module_validation.hierarchy.assign(markers="GENE1, GENE2, GENE3, GENE4, GENE5")
    cluster = result.best_clusters.index[0]
    nodes = nodes.rename(index="n{}".format).rename(index={"nroot": cluster})
    parents = ("n" + nodes["parent"]).replace("nroot", cluster)
    nodes = nodes.assign(cluster=cluster, parent=parents)
    large = replace(
        result,
        objects=objects.assign(fine=rng.choice(nodes.index[-100:], n)),
        hierarchy=nodes,
        map_points=points.assign(has_expression=points.index < 5000),
        map_labels=result.map_labels[rng.integers(250, size=len(points))],
        map_genes=pd.DataFrame({"gene": [f"GENE{i}" for i in range(300)], "low": 0, "high": 5}),
        map_expression=rng.integers(8, size=(300, 5000), dtype=np.uint8),
    )
    page = render_report(large, tmp_path)
    assert len(page.encode()) < 8e6 and "sampled from the 1,000,000 cells" in page


@pytest.mark.parametrize(
    ("value", "p_value", "answer"),
    [(50, 0.001, "Yes"), (98, 0.001, "Barely: the agreement is very small"), (98, 0.3, "No")],
)
def test_reference_section_starts_with_its_answer(module_validation, value, p_value, answer):
    annotation = module_validation.annotation
    measures = annotation.measures.copy()
    measures.loc["mallows", ["value", "expected", "p_value"]] = [value, 100, p_value]
    params = annotation.params | {"n_permutations": 999}
    result = replace(
        module_validation, annotation=replace(annotation, measures=measures, params=params)
    )
    assert build_sections(result, build_details(result), [])["reference"].answer.startswith(answer)


def test_report_links_each_doi(report_path):
    page = report_path.read_text("utf-8")
    assert '<a href="https://doi.org/10.1016/0377-0427(87)90125-7"' in page
    assert page.count('href="https://doi.org/') == extract_visible_text(page).count("doi.org")


def test_report_of_named_labels_does_not_advise_naming_them(cells, tmp_path):
    adata = cells.copy()
    adata.obs["label"] = adata.obs["<b>key"].factorize()[0].astype(str)
    options = {"keys": "label", "n_replicates": 2, "n_levels": 0, "method": "kmeans"}
    assert "Name the clusters" in bcv.tl.validate(adata.copy(), **options).verdict["Next"]
    names = dict(zip("01234", ["T", "B", "NK", "CD14 Mono", "DC"], strict=True))
    adata.obs["label"] = adata.obs["label"].map(names)
    text = extract_visible_text(render_report(bcv.tl.validate(adata, **options), tmp_path))
    assert "They are a copy of your column 'label'." in text and "labels of label" not in text
    assert "fit their names" in text and "Name the clusters" not in text


def test_gene_symbols_flag_names_the_genes_of_a_report(tmp_path):
    adata = bcv.datasets.spellman()[:, :120].copy()
    adata.var = adata.var[["phase"]].assign(mine=[f"SYM{i}" for i in range(120)])
    adata.write_h5ad(file := tmp_path / "genes.h5ad")
    options = ["--axis=var", "--keys=phase", "--n-replicates=0", "--gene-symbols=mine"]
    assert main(["validate", str(file), *options, "-o", str(tmp_path / "out")]) == 0
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<td>SYM7</td>" in page and re.search(r"SYM\d+, SYM\d+", page)  # members and hub genes
    with pytest.raises(MissingKeyError, match="mien"):
        bcv.tl.validate(adata, axis="var", reference_options={"gene_symbols": "mien"})


def test_report_escapes_labels_in_page_and_figures(full_validation, report_path, unsafe_labels):
    page = report_path.read_text("utf-8")
    assert (
        page.count("<script") == 1
        and "<b>key" not in page
        and "<u>" not in page
        and "<i>" not in page
    )
    assert "<b>key" not in render_notebook_html(full_validation[0])
    svg_roots = [ElementTree.fromstring(b64decode(s)) for s in re.findall(r'base64,([^"]+)', page)]
    assert unsafe_labels[2] in {text for svg_root in svg_roots for text in svg_root.itertext()}


def test_report_is_identical_after_h5ad_round_trip(full_validation, report_path, tmp_path):
    full_validation[1].copy().write_h5ad(tmp_path / "a.h5ad")
    with plt.style.context("dark_background"):  # the user's rcParams must not affect the report
        reloaded_page = render_report(bcv.tl.load(anndata.read_h5ad(tmp_path / "a.h5ad")), tmp_path)
    assert reloaded_page.splitlines() == report_path.read_text("utf-8").splitlines()


def test_format_methods_lists_parameters_versions_and_references(full_validation):
    paragraph = format_methods(full_validation[0])
    for fact in ("k = 2, 3 and 10", "best of 3 starts", "3 subsamples of 80%", "19 permutations"):
        assert fact in paragraph
    assert f"numpy {np.__version__}" in paragraph and "seed was 0" in paragraph
    cited = set(re.findall(r"([A-Z]\w+) (?:et al\. |and \w+ )?\(?(\d{4})\)", paragraph))
    cited_references = find_cited_references(paragraph)
    assert len(cited) == len(cited_references) > 8
    assert sum("https://doi.org/10." in work for work in cited_references) > 6
    assert "By biocv's own rule" in paragraph and "protocol" not in paragraph


def test_format_methods_names_preprocessing_graph_and_reference(cells):
    adata = cells.copy()
    adata.uns["log1p"] = {"base": None}
    paragraph = format_methods(bcv.tl.validate(adata, resolutions=0.5, n_replicates=0))
    assert "scanpy's log transformation" in paragraph and "15 nearest neighbours" in paragraph
    genes = bcv.datasets.spellman()
    sets = {str(i): set(genes.var_names[10 * i : 10 * i + 40]) for i in range(30)}
    source = "the Gene Ontology annotations in sgd.gaf of 2024-01-19"
    reference = replace(bcv.Grouping.from_sets(sets), source=source)
    options = {"reference": reference, "reference_options": {"n_permutations": 0, "min_size": 12}}
    paragraph = format_methods(
        bcv.tl.validate(genes, axis="var", n_clusters=3, **FAST_OPTIONS, **options)
    )
    assert source in paragraph and "Groups of 12 to " in paragraph
    assert any(work.startswith("Ashburner") for work in find_cited_references(paragraph))


def test_report_shows_one_cluster_or_segments_without_structure(tmp_path):
    gaussian = anndata.AnnData(np.random.default_rng(0).normal(size=(200, 6)))
    options = FAST_OPTIONS | {"method": ["kmeans", "hierarchical", "consensus"]}
    page = render_report(bcv.tl.validate(gaussian, n_clusters=[2, 3], **options), tmp_path)
    assert "1 cluster of 200 cells" in page and "their consensus" in page
    assert "Trusted clusters" not in page and 'id="reference"' not in page
    page = render_report(bcv.tl.validate(gaussian, n_clusters=3, **FAST_OPTIONS), tmp_path)
    assert "segmentation of 200 cells into 3 segments" in page


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        (FAST_OPTIONS | {"n_clusters": 1}, {"embedding", "hierarchy"}),
        ({"keys": "coarse", "n_replicates": 0}, {"embedding", "hierarchy", "silhouette"}),
        (
            {"keys": ["coarse", "<b>key"], "n_replicates": 0},
            {"embedding", "hierarchy", "silhouette", "indices", "tree"},
        ),
    ],
)
def test_report_omits_figures_without_data(cells, options, figures, tmp_path):
    page = render_report(bcv.tl.validate(cells, out=None, **options), tmp_path)
    assert find_figure_names(page) == figures
    assert not re.search(r"\b(nan|None)\b[^.:]", extract_visible_text(page))


def test_report_omits_silhouettes_for_graph_only_input(cells, tmp_path):
    adata, coarse_labels = cells.copy(), cells.obs["coarse"].to_numpy(dtype=str)
    edges = (coarse_labels[:, None] == coarse_labels) & (
        np.random.default_rng(0).random((250, 250)) < 0.2
    )
    adata.obsp["connectivities"] = sparse.csr_matrix(
        np.triu(edges, 1) + np.triu(edges, 1).T, dtype=float
    )
    adata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": {"bbknn": {}}}
    page = render_report(bcv.tl.validate(adata, resolutions=[0.3, 1], n_replicates=2), tmp_path)
    assert "only the graph was judged" in page
    assert {"tree", "stability", "silhouette"} - find_figure_names(page) == {"silhouette"}


def test_report_states_that_silhouettes_are_sampled(full_validation, tmp_path):
    result = full_validation[0]
    widths = result.table["silhouette"]
    sampled = replace(
        result,
        annotation=None,
        table=result.table.assign(silhouette_low=widths - 0.01, silhouette_high=widths + 0.01),
        objects=result.objects.assign(silhouette=result.objects["silhouette"].iloc[::5]),
    )
    assert "estimated from a sample" in render_report(sampled, tmp_path)
    legend = bcv.pl.silhouette(sampled).get_legend()
    plt.close(legend.figure)
    assert "from a sample of 50" in legend.get_texts()[0].get_text()


def test_gene_report_has_profiles_and_unmatched_table(tmp_path):
    adata = bcv.datasets.spellman()
    reference = {
        "reference": adata.var["phase"].iloc[30:],
        "reference_options": {"n_permutations": 0},
    }
    page = render_report(
        bcv.tl.validate(adata, axis="var", n_clusters=4, **FAST_OPTIONS, **reference), tmp_path
    )
    assert {"profiles", "permutation"} & find_figure_names(page) == {"profiles"}
    assert "Unmatched genes <small>30</small>" in page and adata.var_names[0] in page


def test_report_highlights_disagreement_with_r(full_validation, tmp_path):
    checks = {"difference": [0, 1, np.nan], "tolerance": 1e-9, "versions": "R 4.2.2"}
    table = pd.DataFrame(checks, index=["dunn", "rand", "mallows"])
    table["agrees"] = pd.array([True, False, None], dtype="boolean")
    page = render_report(replace(full_validation[0], annotation=None, crosscheck=table), tmp_path)
    assert "R DISAGREES on rand" in page and '<tr class="error"><td>rand<' in page
    assert "<b>1 of 2</b>" in page and 'id="crosscheck-table" class="card" open' in page


def test_write_report_keeps_existing_file_when_disk_is_full(cells, tmp_path, monkeypatch):
    def write_partially(path, text, **_):
        path.write_bytes(text[:50].encode())
        raise OSError("No space left on device")

    result = bcv.tl.validate(cells, out=None, n_clusters=1, **FAST_OPTIONS)
    (tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(OSError, match="No space"):
        render_report(result, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_write_report_rejects_other_types(full_validation, tmp_path):
    with pytest.raises(bcv.InputError, match=r"tl\.load"):
        write_report(full_validation[1], tmp_path / "report.html")
