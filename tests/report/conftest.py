import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv

UNSAFE_LABELS = [
    "</script><script>document.title='hacked'</script>",
    '"><img src=x onerror="document.title=1">',
    "$x^$ {{ 7 * 7 }}",
    "=1+1 细胞\x07",
    "a_very_long_name_" * 9,
]


@pytest.fixture(scope="session")
def unsafe_labels():
    return UNSAFE_LABELS


@pytest.fixture(scope="session")
def cells():
    """Five Gaussian clusters whose labels need escaping. Gene i is high in cluster i."""
    rng, codes = np.random.default_rng(0), np.repeat(range(5), [120, 60, 40, 21, 9])
    X = 8 * np.eye(5)[codes] + rng.normal(size=(len(codes), 5))
    obs = pd.DataFrame(
        {"<b>key": np.array(UNSAFE_LABELS)[codes], "coarse": (codes // 2).astype(str)}
    )
    return AnnData(X, obs=obs.rename(index=str), var=pd.DataFrame(index=list("ABCDE")))


@pytest.fixture(scope="session")
def full_validation(cells):
    """A validation with a reference and a donor column, and the AnnData that stores it."""
    adata = cells.copy()
    adata.uns["biocv_preprocessing"] = ["Counts were <i>normalised</i>."]
    adata.uns["title"] = "Five <u>blobs"
    adata.obs["donor"] = np.resize(["d1", "d2", "d2"], 250)
    result = bcv.tl.validate(
        adata,
        keys="<b>key",
        method="kmeans",
        n_clusters=[2, 3, 10],
        n_restarts=3,
        n_replicates=3,
        reference="<b>key",
        reference_options={"n_permutations": 19},
    )
    return result, adata


@pytest.fixture(scope="session")
def report_path(full_validation, tmp_path_factory):
    return full_validation[0].to_html(tmp_path_factory.mktemp("report") / "report.html")


@pytest.fixture(scope="session")
def module_validation():
    """A validation of 150 gene modules, of eight genes each, against their true sets."""
    rng, codes = np.random.default_rng(0), np.repeat(range(150), 8)
    X = rng.normal(size=(80, 150))[:, codes] + 0.4 * rng.normal(size=(80, 1200))
    var = pd.DataFrame({"module": codes.astype(str)}, index=[f"g{i}" for i in range(1200)])
    sets = {f"set {code}": set(var.index[codes == code]) for code in range(150)}
    options = {"reference": sets, "reference_options": {"n_permutations": 0}, "n_replicates": 0}
    return bcv.tl.validate(AnnData(X, var=var), axis="var", keys="module", **options)


@pytest.fixture(scope="session")
def module_report_path(module_validation, tmp_path_factory):
    """The report of `module_validation`, with a list of 300 genes for the first module's term."""
    annotation = module_validation.annotation
    terms = annotation.enrichment
    long_list = ", ".join(f"member{i}" for i in range(300))
    is_first = terms["cluster"] == module_validation.best_clusters.index[0]
    terms = terms.assign(genes=terms["genes"].mask(is_first, long_list))
    result = replace(module_validation, annotation=replace(annotation, enrichment=terms))
    return result.to_html(tmp_path_factory.mktemp("modules") / "report.html")


class ReportPage:
    """A Playwright page, with the actions that the tests of the report share."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    def show_section(self, name):
        self.page.locator(f'nav a[href="#view={name}"]').click()

    def show_everything(self):
        self.page.eval_on_selector_all(
            ".view, details",
            "all => all.forEach(e => { e.hidden = false; e.open = true; })",
        )

    def select_menu_option(self, menu, text):
        option = self.page.locator(f"{menu} option").filter(has_text=text).first
        self.page.select_option(menu, option.get_attribute("value"))

    def download_file(self, button):
        with self.page.expect_download() as download:
            button.click()
        return download.value

    def download_text(self, button):
        return self.download_file(button).path().read_text("utf-8-sig")

    def count_points_by_color(self):
        counts = {}
        for color, d in self.page.eval_on_selector_all(
            "#map .points path",
            "paths => paths.map(p => [p.getAttribute('stroke'), p.getAttribute('d')])",
        ):
            counts[color] = counts.get(color, 0) + d.count("M")
        return counts

    def list_color_counts(self):
        return sorted(self.count_points_by_color().values())

    def count_points_by_legend_entry(self):
        counts = self.count_points_by_color()
        entries = self.page.eval_on_selector_all(
            "#legend i", "all => all.map(i => [i.nextSibling.title, i.getAttribute('style')])"
        )
        return {label: counts.get(style.split()[-1], 0) for label, style in entries}


@pytest.fixture(scope="module")
def browser(require):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Yield a function that opens a report. Assert that it made no request and logged nothing."""
    context, events, urls = browser.new_context(offline=True), [], []
    context.set_default_timeout(30_000)
    context.on("request", lambda request: events.append(request.url))
    context.on("console", lambda message: events.append(message.text))
    context.on("weberror", lambda error: events.append(str(error.error)))

    def open_page(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        urls.append(path.as_uri())
        page.goto(path.as_uri())
        return ReportPage(page)

    yield open_page
    context.close()
    assert {event for event in events if not event.startswith(("data:", "blob:"))} == set(urls)
