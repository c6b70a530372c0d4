"""The files that `snakemake --report` includes."""

from pathlib import Path


def attachments(root: Path, markers: list[str]) -> list[tuple[str, str]]:
    """Each after its category. The tidy tables stay out, since one of them quotes the data."""
    if not all(Path(marker).exists() for marker in markers):
        return []  # Until every job is done, files may be stale, or come and go.
    files = {
        "Report": list(root.glob("report.html")),
        "Figures": list(root.glob("figures/*.png")),
        "Tables": [path.with_suffix(".csv") for path in root.glob("tables/*.tex")],
    }
    return [(category, str(path)) for category, paths in files.items() for path in sorted(paths) if path.is_file()]
