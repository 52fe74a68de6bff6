"""Which subgroups a notebook can set side by side."""

from ebmlib.notebook.analysis import Analysis
from ebmlib.study.cohort import MIN_SUBGROUP


def subgroup_to_compare(analysis: Analysis) -> str | None:
    """This run's subgroup. For the whole cohort, one that no biomarker selects, if there is one."""
    cohort = analysis.cohort
    names = cohort.subgroups[1:] if analysis.subgroup == "all" else [analysis.subgroup]
    for name in sorted(names, key=lambda name: bool(analysis.study.selectors(name))):
        if not cohort.too_small(name) and (~cohort.members(name)).sum() >= MIN_SUBGROUP:
            return name
    analysis.skip(f"No subgroups are compared: none has {MIN_SUBGROUP} subjects both in and out.")
    return None
