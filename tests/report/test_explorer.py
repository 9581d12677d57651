"""The hierarchy, zoom, gene colours, search and history of the report, in a browser."""

from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import biocv as bcv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lineages():
    """Lineage A has types 0 to 2, and lineage B is type 3. Type t has genes g(20t) to g(20t+19)."""
    types = np.repeat(range(4), [110, 90, 70, 51])
    X = np.random.default_rng(0).normal(size=(len(types), 200))
    X[:, :80] += 3 * (np.arange(80) // 20 == types[:, None])
    X[:, 80:120] += 5 * (types == 3)[:, None]
    obs = pd.DataFrame({"type": types.astype(str), "lineage": np.where(types == 3, "B", "A")})
    var = pd.DataFrame(index=[f"g{i}" for i in range(200)])
    adata = anndata.AnnData(X, obs.rename(index="c{}".format), var)
    bcv.pp.pca(adata, axis="obs")
    return bcv.tl.validate(adata, keys="lineage", n_jobs=1), adata


@pytest.fixture(scope="module")
def lineage_report_path(lineages, tmp_path_factory):
    return lineages[0].to_html(tmp_path_factory.mktemp("lineages") / "report.html")


@pytest.fixture
def page(open_report, lineage_report_path):
    return open_report(lineage_report_path)


def run_cut_code(page, result, adata):
    """Run the page's line of code on a copy of `adata`, and return the size of each new label."""
    adata = adata.copy()
    exec(page.locator("#cut-code").text_content(), {"bcv": bcv, "adata": adata, "result": result})
    return adata.obs["level"].value_counts().to_dict()


def test_split_of_node_recolours_its_cells_and_shows_its_children(page, lineages):
    result, adata = lineages
    tree, panel = page.locator("#hierarchy-tree"), page.locator("#node-panel")
    assert page.list_color_counts() == [51, 270]
    tree.get_by_role("button", name="Split A", exact=True).click()
    children = result.hierarchy[result.hierarchy["parent"] == "A"]
    assert page.count_points_by_legend_entry() == {**children["size"], "B": 51}
    for child, (_, row) in zip(panel.locator(".child").all(), children.iterrows(), strict=True):
        assert f"Size {row['size']} · Grade {row['grade']}" in child.text_content()
        assert child.locator(".chip").all_text_contents() == row["markers"].split(", ")
    tree.get_by_role("button", name="Split").press("Enter")
    assert page.list_color_counts() == sorted(adata.obs["type"].value_counts())
    assert page.count_points_by_legend_entry() == run_cut_code(page, result, adata)
    page.keyboard.press("Enter")  # the focus stays on the redrawn control
    assert len(page.list_color_counts()) == 3
    tree.get_by_role("button", name="Merge root").click()
    assert page.list_color_counts() == [321]


@pytest.mark.parametrize("is_stored", [True, False])
def test_code_of_any_cut_gives_the_labels_on_the_map(
    open_report, report_path, full_validation, is_stored, tmp_path
):
    result, adata = full_validation
    if not is_stored:
        result = replace(result, params=result.params | {"out": None}, annotation=None)
        report_path = result.to_html(tmp_path / "report.html")
    page, codes = open_report(report_path), []
    for node in result.hierarchy.index[result.hierarchy["cluster"].isna()]:
        page.get_by_role("button", name="Recommended").click()
        page.get_by_role("button", name=f"Merge {node}", exact=True).click()
        sizes = run_cut_code(page, result, adata)
        assert sizes == page.count_points_by_legend_entry()
        assert sizes[node] == result.hierarchy.loc[node, "size"]
        codes.append(page.locator("#cut-code").text_content())
    assert all(("cut_tree" in code) == is_stored for code in codes)


def test_code_of_a_cut_outside_the_split_order_lists_nodes(
    open_report, module_report_path, module_validation
):
    page, nodes = open_report(module_report_path), module_validation.hierarchy
    leaves = nodes[nodes["split_order"].isna()]
    parents = leaves["parent"][leaves["parent"].duplicated()]
    node = nodes.loc[parents, "split_order"].idxmin()
    page.get_by_role("button", name=f"Merge {node}", exact=True).click()
    assert page.locator("#cut-code").text_content() == (
        f'bcv.tl.cut_tree(adata, nodes=["{node}"], out="level", axis="var")'
    )
    page.fill("#search", "G57")
    page.keyboard.press("Enter")
    assert page.locator("#cluster-dialog-title").text_content() == "Module 7: set 7"
    page.keyboard.press("Escape")
    page.fill("#search", "set 12")
    page.locator("#search-results button", has_text="term enriched").first.click()
    assert page.locator("#cluster-dialog-title").text_content() == "Module 12: set 12"


def test_search_colours_map_by_expression_of_marker_gene(page, lineages):
    result, adata = lineages
    gene = result.hierarchy.loc["A.0", "markers"].split(", ")[0]
    page.show_section("notes")
    page.fill("#search", gene)
    page.keyboard.press("Enter")
    assert page.locator("#legend-title").inner_text() == f"Log expression of {gene}"
    values = np.sort(adata[:, gene].X.ravel())
    edges = np.linspace(values[0], values[-7], 8)[:-1]  # 6 of 320 values exceed the 98% quantile
    counts = page.count_points_by_legend_entry()
    assert list(counts.values()) == np.bincount(np.searchsorted(edges, values)).tolist()
    assert float(list(counts)[-1].split()[-1]) == pytest.approx(edges[-1], abs=0.01)

    page.fill("#search", "a.1")
    page.keyboard.press("Enter")
    assert page.locator("#node-panel h3").text_content() == "Node A.1"
    assert page.count_points_by_legend_entry()["A.1"] == result.hierarchy.loc["A.1", "size"]
    page.fill("#search", "no such name")
    assert page.locator("#search-results").inner_text().startswith("Nothing")


def test_map_zooms_about_the_pointer_and_pans(page):
    def read_points():
        page.evaluate("new Promise(requestAnimationFrame)")
        d = "".join(path.get_attribute("d") for path in page.locator("#map .points path").all())
        return np.array([point.split() for point in d.replace("h.01", "").split("M")[1:]], float)

    page.locator("#map").scroll_into_view_if_needed()
    box, points = page.locator("#map svg").bounding_box(), read_points()
    size, corner = np.array([box["width"], box["height"]]), np.array([box["x"], box["y"]])
    origin = (points[np.abs(points - size / 2).max(axis=1).argmin()] + corner).round() - corner

    def assert_points_are_drawn(expected):
        expected = expected[((expected > 2) & (expected < size - 2)).all(axis=1)]
        distances = np.abs(expected[:, None] - read_points()).max(axis=2).min(axis=1)
        assert len(expected) > 10 and distances.max() < 0.5

    page.mouse.move(*(corner + origin))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -150)
    page.keyboard.up("Control")
    page.locator("#map.zoomed").wait_for()
    assert_points_are_drawn(origin + 2 * (points - origin))
    page.mouse.down()
    page.mouse.move(*(corner + origin + [12, 8]))
    page.mouse.up()
    assert_points_are_drawn(origin + 2 * (points - origin) + [12, 8])
    assert not page.locator("#cluster-dialog").is_visible()
    page.get_by_role("button", name="Reset").click()
    assert np.array_equal(read_points(), points)


def test_history_restores_menus_map_and_dialog_and_links_keep_the_focus(
    open_report, report_path, full_validation
):
    page, adata = open_report(report_path), full_validation[1]

    def get_focused_id():
        return page.evaluate("document.activeElement.closest('[id]')?.id")

    def assert_map_shows(candidate):
        assert page.locator("#labelling option:checked").text_content().startswith(candidate)
        assert page.list_color_counts() == sorted(adata.obs[candidate].value_counts())

    page.select_menu_option("#labelling", "biocv_kmeans_3")
    page.show_section("candidates")
    assert page.locator(".view:visible").count() == 1 and get_focused_id() == "candidates"
    page.locator("#candidates-table").get_by_role("button", name="biocv_kmeans_2").press("Enter")
    assert get_focused_id() == "labelling"
    page.locator("#legend button").first.press("Enter")
    page.locator("#cluster-dialog .chip").first.press("Enter")
    assert get_focused_id() == "cluster-dialog-title"
    page.go_back()
    page.go_back()
    page.locator("#cluster-dialog").wait_for(state="hidden")
    assert get_focused_id() == "legend"
    assert_map_shows("biocv_kmeans_2")
    page.go_back()
    page.go_back()
    page.locator("#map").wait_for()
    assert_map_shows("biocv_kmeans_3")
    page.goto("about:blank")
    page.go_back()
    assert_map_shows("biocv_kmeans_3")


def test_dialog_links_nearest_cluster_and_explains_a_weaker_boundary(
    open_report, full_validation, tmp_path
):
    result = full_validation[0]
    clusters, boundaries = result.best_clusters, result.boundaries
    label = pd.concat([boundaries["cluster"], boundaries["other"]]).mode()[0]
    nearest = clusters.loc[label, "weakest_with"]
    pairs = boundaries[["cluster", "other"]]
    is_weaker = pairs.eq(label).any(axis=1) & ~pairs.eq(nearest).any(axis=1)
    boundaries = boundaries.assign(grade=boundaries["grade"].mask(is_weaker, "gradient"))
    result = replace(
        result, boundaries=boundaries.sort_values("grade", ascending=False), annotation=None
    )
    page = open_report(result.to_html(tmp_path / "report.html"))
    page.locator("#legend button").nth(clusters.index.get_loc(label)).click()
    dialog = page.locator("#cluster-dialog")
    assert "is graded gradient" in dialog.locator(".sentence").text_content()
    rows = dialog.locator('[data-name="boundaries"] tbody tr')
    assert rows.first.locator("button").text_content() == nearest
    assert rows.locator("td:nth-child(2)").all_text_contents()[:2] == ["distinct", "gradient"]
    link = dialog.locator(".attributes button")
    top_gene = result.top_markers.set_index("cluster").loc[[nearest], "gene"].iloc[0]
    assert link.text_content().startswith(f"{nearest} ({top_gene}")
    link.click()
    assert page.locator("#cluster-dialog-title").text_content() == f"Cluster {nearest}"


@pytest.mark.parametrize("version", [1, 3])
def test_result_of_earlier_format_has_map_without_tree(open_report, version, tmp_path):
    adata = anndata.read_h5ad(Path(__file__).parents[1] / "stored" / f"format_{version}.h5ad")
    result = bcv.tl.load(adata)
    page = open_report(result.to_html(tmp_path / "report.html"))
    assert page.list_color_counts() == sorted(result.best_clusters["size"])
    assert page.locator("#hierarchy-tree").count() == 0
    page.fill("#search", result.best_clusters.index[0])
    page.keyboard.press("Enter")
    assert page.locator("#cluster-dialog").is_visible()
