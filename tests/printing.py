"""A report as headless Chromium prints it on A4."""

import os
import shutil
import subprocess
import tempfile
import unicodedata
from pathlib import Path

import pytest

needs_chromium = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("pdftotext")),
    reason="chromium and pdftotext must be on PATH",
)
OFFLINE = "gpu quic background-networking component-update sync dev-shm-usage"


def printed_pages(report):
    """The text of each page."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        pdf = Path(folder, "report.pdf")
        options = [
            "--headless",
            "--no-first-run",
            *(f"--disable-{name}" for name in OFFLINE.split()),
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.append("--no-sandbox")
        options += [f"--user-data-dir={folder}", "--no-pdf-header-footer", f"--print-to-pdf={pdf}"]
        subprocess.run(["chromium", *options, report.as_uri()], check=True, capture_output=True)
        return subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8").split(
            "\f"
        )


def words(text):
    """Without line breaks, spaces or ligatures, which printing is free to change."""
    return "".join(unicodedata.normalize("NFKC", text).split())
