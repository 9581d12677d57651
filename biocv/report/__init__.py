"""The HTML report."""

from biocv.report._page import render_notebook_html, write_report

__all__ = ["render_notebook_html", "write_report"]
