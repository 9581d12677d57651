import io
import re
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_samples

import biocv as bcv

pytestmark = pytest.mark.slow
BOUNDING_BOXES_SCRIPT = (
    "elements => elements.map(element => element.getBoundingClientRect().toJSON())"
)
PRINTED_WIDTH = round((210 - 2 * 12) / 25.4 * 96)  # A4 within the report's margins


@pytest.fixture
def page(open_report, report_path):
    return open_report(report_path)


@pytest.mark.parametrize("width", [1280, 360], ids=["laptop", "phone"])
def test_page_has_no_horizontal_overflow_and_legible_figures(open_report, report_path, width):
    page = open_report(report_path, width)
    svg_scale_script = "svg => svg.clientWidth / svg.viewBox.baseVal.width"
    assert [svg.evaluate(svg_scale_script) for svg in page.locator("#overview svg").all()] == [1, 1]
    page.show_section("candidates")
    assert page.locator("#tree svg").evaluate(svg_scale_script) == 1
    page.show_everything()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert len(scales) > 8 and min(scales) * 8.5 * 96 / 72 >= 9.5  # the ticks' size in pixels


def test_map_shows_each_candidate_with_its_grades(page, full_validation):
    result, adata = full_validation
    for candidate in result.table.index:
        page.select_menu_option("#labelling", candidate)
        assert page.list_color_counts() == sorted(adata.obs[candidate].value_counts())
        grades = result.clusters.query("candidate == @candidate")["grade"]
        legend_texts = page.locator("#legend small").all_text_contents()
        assert [text.split(",")[0] for text in legend_texts] == grades.tolist()
    page.select_menu_option("#labelling", "Populations")
    assert page.list_color_counts() == sorted(adata.obs["biocv_population"].value_counts())


def test_map_colours_by_donor_reference_or_verdict(page, full_validation):
    result, adata = full_validation
    page.select_menu_option("#labelling", "biocv_kmeans_10")
    for text, column in [("Donor", "donor"), ("Reference", "<b>key")]:
        page.select_menu_option("#coloring", text)
        assert page.list_color_counts() == sorted(adata.obs[column].value_counts())
        assert page.locator("#legend li").count() == adata.obs[column].nunique()
    page.select_menu_option("#coloring", "Verdict")
    clusters = result.clusters.query("candidate == 'biocv_kmeans_10'")
    assert page.list_color_counts() == sorted(clusters.groupby("trusted")["size"].sum())


def test_map_colours_by_the_scores_of_the_candidate_that_it_shows(page, full_validation):
    result, adata = full_validation
    page.select_menu_option("#coloring", "Stability of each cell")
    n_stable = (result.objects["stability"] >= 0.9).sum()
    assert page.count_points_by_legend_entry()["0.9 and over"] == n_stable

    page.select_menu_option("#labelling", "biocv_kmeans_10")
    clusters = result.clusters.query("candidate == 'biocv_kmeans_10'")
    bins = pd.cut(clusters["recovery"], [0, 0.5, 0.6, 0.75, 0.9, 2], right=False)
    expected = clusters.groupby(bins, observed=False)["size"].sum().tolist()
    assert list(page.count_points_by_legend_entry().values()) == expected
    assert expected[-1] < n_stable

    page.select_menu_option("#coloring", "Silhouette of each cluster")
    labels = adata.obs["biocv_kmeans_10"]
    means = pd.Series(silhouette_samples(adata.X, labels)).groupby(labels.array).transform("mean")
    expected = np.histogram(means, [-1, -0.1, 0, 0.1, 0.25, 1])[0].tolist()
    assert list(page.count_points_by_legend_entry().values()) == expected
    assert "biocv_kmeans_10" in page.locator("#legend-title").text_content()


def test_cluster_dialog_opens_from_map_legend_tree_and_table(page, full_validation):
    result, title = full_validation[0], page.locator("#cluster-dialog-title")
    best, labels = result.table.index.get_loc(result.best), result.best_clusters.index
    triggers = [
        page.locator('#map .label[data-cluster="0"]'),
        page.locator("#legend button").nth(1),
        page.locator(f'#tree [data-labelling="{best}"][data-cluster="2"]'),
        page.locator("#clusters-table td:first-child button").nth(3),
    ]
    sections = ["overview", "overview", "candidates", "clusters"]
    for section, trigger, label in zip(sections, triggers, labels, strict=False):
        page.show_section(section)
        trigger.click()
        assert title.text_content().startswith(f"Cluster {label}")
        page.get_by_role("button", name="Close").click()
        assert not title.is_visible()


def test_map_point_opens_its_cluster_dialog(page, full_validation):
    page.locator("#map").scroll_into_view_if_needed()
    page.evaluate("document.querySelectorAll('#map .label').forEach(label => label.remove())")
    first_point = page.locator("#map .points path").first.get_attribute("d").split("h")[0][1:]
    x, y = map(float, first_point.split())
    page.locator("#map svg").click(position={"x": x, "y": y})
    label = full_validation[0].best_clusters.index[0]  # whose points are drawn first
    assert page.locator("#cluster-dialog-title").text_content().startswith(f"Cluster {label}")


def test_cluster_dialog_shows_markers_composition_boundaries_and_donors(
    page, full_validation, unsafe_labels
):
    result, adata = full_validation
    label = result.objects["cluster"].iloc[120]  # of the second cluster
    page.locator("#legend button").nth(result.best_clusters.index.get_loc(label)).click()
    dialog = page.locator("#cluster-dialog")

    def download_table(name):
        button = dialog.locator(f'[data-name="{name}"] [data-save]')
        return pd.read_csv(io.StringIO(page.download_text(button)))

    assert download_table("markers")["Gene"][0] == "B"
    donors = adata.obs["donor"][120:180].value_counts().to_dict()
    assert download_table("composition").set_index("Value")["Cells"].to_dict() == {
        unsafe_labels[1]: 60,
        **donors,
    }
    assert download_table("replication")["Found in"].tolist() == [2]
    assert set(download_table("boundaries")["Grade"]) == {"distinct"}
    assert "Trusted" in dialog.inner_text() and dialog.evaluate(
        "v => v.scrollWidth == v.clientWidth"
    )
    titles = [page.locator("#cluster-dialog-title").text_content()]
    for step in ("Next", "Previous"):
        dialog.get_by_role("button", name=step).click()
        titles.append(page.locator("#cluster-dialog-title").text_content())
    assert titles[0] == titles[2] != titles[1]
    page.keyboard.press("Escape")
    assert not dialog.is_visible()


def test_candidate_link_updates_map_and_lists_overlapping_clusters(page, full_validation):
    adata = full_validation[1]
    page.show_section("candidates")
    page.locator("#candidates-table").get_by_role("button", name="biocv_kmeans_2").click()
    assert page.locator("#legend li").count() == 2
    page.locator("#legend button").first.click()
    overlaps = adata.obs.loc[adata.obs["biocv_kmeans_2"] == "0", "biocv"].value_counts()
    chips = page.locator("#cluster-dialog .chip")
    assert [int(text.rsplit("(")[-1][:-1]) for text in chips.all_text_contents()] == [
        count for count in overlaps if count
    ]
    chips.first.click()
    assert (
        page.locator("#cluster-dialog-title")
        .text_content()
        .startswith(f"Cluster {overlaps.index[0]}")
    )


def test_report_of_150_modules_has_separate_labels_and_lists_genes(open_report, module_report_path):
    page = open_report(module_report_path, 360)
    boxes = page.eval_on_selector_all("#map .label rect", BOUNDING_BOXES_SCRIPT)
    assert len(boxes) >= 10
    for a, b in combinations(boxes, 2):
        sides = [("right", "left"), ("bottom", "top")]
        assert any(a[end] <= b[start] or b[end] <= a[start] for end, start in sides)
    page.get_by_role("button", name="Show all 150").click()
    assert page.locator("#legend button:visible").count() == 150
    page.locator("#legend").get_by_title("7: set 7", exact=True).click()
    assert page.locator("#cluster-dialog-title").text_content() == "Module 7: set 7"
    genes = page.locator('#cluster-dialog [data-name="members"] td:first-child')
    assert set(genes.all_text_contents()) == {f"g{i}" for i in range(56, 64)}
    svg_text = page.download_text(page.locator('#cluster-dialog [data-name="profile"] button'))
    assert len(ElementTree.fromstring(svg_text).find(".//{*}polyline").get("points").split()) == 80


def test_long_gene_list_is_collapsed_but_exported_whole(open_report, module_report_path):
    page = open_report(module_report_path)
    page.locator("#legend button").first.click()
    terms = page.locator('#cluster-dialog [data-name="enrichment"]')
    row = terms.locator("tbody tr").first
    assert row.bounding_box()["height"] < 100 and "member299" not in row.inner_text()
    table = pd.read_csv(io.StringIO(page.download_text(terms.locator("[data-save]"))))
    assert table["Genes"][0].split(", ") == [f"member{i}" for i in range(300)]
    row.locator(".expand").click()
    assert "member299" in row.inner_text()


def test_figures_export_under_distinct_names_with_headings(page, unsafe_labels):
    assert (
        page.locator('main [data-save="svg"]').count() == page.locator("main img, main svg").count()
    )
    page.show_everything()
    texts = {}

    def save_figure(button):
        file = page.download_file(button)
        svg_root = ElementTree.parse(file.path()).getroot()
        assert svg_root.tag == "{http://www.w3.org/2000/svg}svg"
        texts[file.suggested_filename] = " ".join(svg_root.itertext())

    for name in ("embedding", "hierarchy", "stability", "tree"):
        save_figure(page.locator(f'#{name}-figure [data-save="svg"]'))
    for button in page.locator("#indices-figure [data-save]").all()[:2]:
        save_figure(button)
    page.select_menu_option("#coloring", "Donor")
    save_figure(page.locator("#embedding-figure [data-save]"))
    by_cluster, _, stability, *_, by_donor = texts.values()
    assert len(texts) == 7 and all(text.startswith("Five <u>blobs") for text in texts.values())
    assert f"{unsafe_labels[2]} · distinct" in by_cluster  # the map's legend
    assert "Stability of each cluster" in stability and "Donor" in by_donor


def test_tables_export_as_csv_with_formulas_escaped(page, full_validation):
    page.show_everything()
    assert page.locator('[data-save="csv"]').count() == page.locator("table").count()
    text = page.download_text(page.locator("#candidates-table [data-save]"))
    table = pd.read_csv(io.StringIO(text), index_col=0)
    assert table["Silhouette"].to_dict() == pytest.approx(
        full_validation[0].table["silhouette"].to_dict()
    )
    assert "\"'=1+1" in page.download_text(page.locator("#composition-table [data-save]"))


def test_tables_sort_numeric_columns_by_value(page, full_validation):
    page.show_section("candidates")
    table = page.locator("#candidates-table")
    heading = table.get_by_role("button", name="Clusters", exact=True)
    names, expected = (
        table.locator("td:first-child"),
        full_validation[0].table["n_clusters"].sort_values(),
    )
    heading.click()
    assert names.all_text_contents() == list(expected.index)
    heading.click()
    assert names.all_text_contents() == list(expected.index[::-1])


def test_tables_sort_names_naturally_with_empty_cells_last(open_report, cells, tmp_path):
    result = bcv.tl.validate(
        cells, keys="coarse", resolutions=[0.02, 0.1, 0.2, 10], n_replicates=0, out=None
    )
    page = open_report(result.to_html(tmp_path / "report.html"))
    page.show_section("candidates")
    table = page.locator("#candidates-table")
    table.get_by_role("button", name="Candidate", exact=True).press("Enter")
    names = table.locator("td:first-child")
    assert names.all_text_contents()[:4] == [
        f"biocv_leiden_{resolution}" for resolution in (0.02, 0.1, 0.2, 10.0)
    ]
    for _ in ("ascending", "descending"):
        table.get_by_role("button", name="Resolution").click()
        assert all("leiden" in name for name in names.all_text_contents()[:4])


def test_phone_shows_verdicts_and_says_what_is_out_of_view(open_report, report_path):
    page = open_report(report_path, 360)
    page.show_section("clusters")
    rows = page.locator("#clusters-table .rows")
    verdict_box = rows.locator("th", has_text="Verdict").bounding_box()
    assert verdict_box["x"] + verdict_box["width"] < 360
    page.locator("#clusters-table").get_by_text("Scroll sideways").wait_for()
    rows.evaluate("rows => rows.scrollLeft = 1e4")
    container_box, name = rows.bounding_box(), rows.locator("td").first.bounding_box()
    assert (
        name["x"] == pytest.approx(container_box["x"], abs=1)
        and name["width"] < 0.55 * container_box["width"]
    )


def test_page_escapes_unsafe_labels(page, unsafe_labels):
    assert set(unsafe_labels) <= set(page.locator("td").all_text_contents())
    for index in range(5):
        page.locator("#legend button").nth(index).click()
        page.keyboard.press("Escape")
    assert page.title() == "Five <u>blobs · biocv"
    assert page.locator("script").count() == 1 and page.locator("[onerror], u").count() == 0


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_copy_button_copies_methods_and_code(page, has_clipboard):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("void (window.clipboard = navigator.clipboard)")
    if not has_clipboard:
        page.evaluate("void Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    page.show_everything()
    for section, text in [("#methods", "Rousseeuw PJ (1987)"), ("#verdict", "bcv.tl.")]:
        page.locator(f"{section} [data-copy]").first.click()
        page.locator(section).get_by_role("button", name="Copied").wait_for()
        assert text in page.evaluate("clipboard.readText()")


def test_copy_button_selects_text_when_clipboard_is_unavailable(page):
    page.evaluate("void Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    page.evaluate("void (document.execCommand = () => false)")
    page.show_section("methods")
    page.locator("#methods [data-copy]").click()
    page.get_by_role("button", name="Selected: press Ctrl+C").wait_for()
    assert "Rousseeuw" in page.evaluate("String(getSelection())")


def extract_page_texts(pdf):
    import pypdfium2

    with pypdfium2.PdfDocument(pdf) as document:
        return [pdf_page.get_textpage().get_text_bounded() for pdf_page in document]


def test_print_repeats_headings_and_notes_a_truncated_table(open_report, module_report_path):
    page = open_report(module_report_path, PRINTED_WIDTH)
    texts = extract_page_texts(page.pdf(format="A4"))
    assert "Only the first 100 of 1,200 rows are printed" in "".join(texts)
    member_pages = [text for text in texts if re.search(r"^g[\d ]+ 0\.\d+ ", text, re.MULTILINE)]
    assert len(member_pages) > 1 and all("Name Module Membership" in text for text in member_pages)
    assert len(re.findall(r"^g[\d ]+ 0\.\d+ ", "\n".join(member_pages), re.MULTILINE)) == 100


def test_print_layout_fits_last_column_on_a4(open_report, full_validation, tmp_path):
    result, long_number = full_validation[0], -12345.678
    checks = {
        "biocv": long_number,
        "r": long_number,
        "difference": 1e-11,
        "tolerance": 1e-9,
        "agrees": True,
    }
    checks |= {"call": "cluster::silhouette(labels,stats::dist(x))" * 3, "versions": "R 4.2.2"}
    table = result.table.assign(**dict.fromkeys(["within_ss", "connectivity", "dunn"], 9876543.0))
    crosscheck = pd.DataFrame(checks, index=["variation_of_information"])
    path = replace(result, table=table, crosscheck=crosscheck).to_html(tmp_path / "report.html")
    page = open_report(path, PRINTED_WIDTH)
    pdf_text = "".join(extract_page_texts(page.pdf(format="A4")))
    last_cells = page.locator("tr > :last-child").all_text_contents()
    page.emulate_media(media="print")
    boxes = page.eval_on_selector_all("table", BOUNDING_BOXES_SCRIPT)
    assert len(boxes) > 10 and min(box["right"] for box in boxes) > 0
    assert max(box["right"] for box in boxes) <= PRINTED_WIDTH

    def strip_to_alphanumeric(text):
        return "".join(
            character for character in text if character.isascii() and character.isalnum()
        )

    assert [
        cell
        for cell in last_cells
        if strip_to_alphanumeric(cell) not in strip_to_alphanumeric(pdf_text)
    ] == []
