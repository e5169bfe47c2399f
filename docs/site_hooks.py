"""MkDocs hooks, by which the same Markdown reads well in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["*.md", "docs/**/*", "sample_data/**/*", "configs/*"]


def on_files(files, config):
    """Every file keeps its path in the repository, so no relative link has to be rewritten."""
    own = [file for file in files if file.src_dir != config.docs_dir]  # The theme's.
    for path in sorted(path for pattern in PUBLISHED for path in ROOT.glob(pattern)):
        if path.is_file() and path.suffix != ".pyc":
            name = path.relative_to(ROOT).as_posix()
            own.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    return Files(own)


def on_page_content(html, **_):
    """A bar in a table's code is escaped. Git hosts drop the backslash, and Python-Markdown does not."""
    return re.sub(r"<td.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
