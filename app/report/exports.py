"""Adds the report to the registry of formats. It cannot be listed there, because it is drawn with Qt."""

import logging

from gematlas.app.report.page import report
from gematlas.app.report.pictures import pictures
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.formats.registry import FORMATS, Format, register

__all__ = ["FORMATS"]


def _report_files(atlas: Atlas) -> dict[str, str]:
    drawn = pictures(atlas)
    if drawn.problem:
        logging.getLogger(__name__).warning("The report has no pictures. %s", drawn.problem)
    return {"report.html": report(atlas, drawn)}


register(Format("html", "Report", "One page with the pictures, equations and findings.", _report_files))
