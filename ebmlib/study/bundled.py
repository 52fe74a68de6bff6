"""Where the notebooks and the bundled studies are, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

NOTEBOOKS = _ROOT / "notebooks"
DATA = _ROOT / "data"
DOCS = _ROOT / "docs"
ADNI_SETTINGS = Path(__file__).with_name("adni.toml")
DEFAULT_STUDY = "synthetic-adni"
STUDIES = (DEFAULT_STUDY, "pbc", "csf")
