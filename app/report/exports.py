"""Every format of `export`: those of the atlas itself, and the report, which draws."""

import logging

from gematlas.app.report.page import report
from gematlas.app.report.pictures import pictures
from gematlas.atlas_data import Atlas, formats
from gematlas.atlas_data.formats import Format


def _report_files(atlas: Atlas) -> dict[str, str]:
    drawn = pictures(atlas)
    if drawn.problem:
        logging.getLogger(__name__).warning("The report has no pictures. %s", drawn.problem)
    return {"report.html": report(atlas, drawn)}


_REPORT = Format("html", "Report", "One page with the pictures, equations and findings.", _report_files)
FORMATS = {**formats.FORMATS, _REPORT.name: _REPORT}
