"""A report, as its reader meets it."""

import html
import re


def text_of(markup):
    return " ".join(
        html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split()
    )


class Report:
    def __init__(self, folder):
        self.html = (folder / "report.html").read_text(encoding="utf-8")
        self.sections = dict(re.findall(r'<section id="([^"]+)">(.*?)</section>', self.html, re.S))
        self.text = text_of(self.html)
        self.summary, self.methods, self.cautions = (
            text_of(self.sections[name]) for name in ("summary", "methods", "cautions")
        )
        answers = re.findall(r"<dt>(.*?)</dt> <dd>(.*?)</dd>", self.sections["summary"], re.S)
        self.answers = {heading: text_of(answer) for heading, answer in answers}

    def check_summary(self):
        """It comes first, and is short by either way of counting words."""
        assert next(iter(self.sections)) == "summary"
        assert max(len(self.summary.split()), len(re.findall(r"\w+", self.summary))) <= 350
        assert self.sections["summary"].count("<img") == 1
