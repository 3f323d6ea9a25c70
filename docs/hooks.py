"""MkDocs hooks that make the tutorials' pages work with no network, and link each to its notebook."""

import re

from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url
from plotly.offline import get_plotlyjs

PLOTLY = "assets/plotly.min.js"
FROM_A_CDN = re.compile(
    r'<script[^>]* src="(https:[^"]*)?"[^>]*>\s*</script>|import "https://cdn\.plot\.ly/[^"]*"'
)


def on_files(files, config):
    files.append(File.generated(config, PLOTLY, content=get_plotlyjs()))
    return files


def on_page_content(html, page, config, files):
    if not page.file.src_uri.endswith(".ipynb"):
        return html
    notebook = page.file.src_uri.rpartition("/")[2]
    return (
        f'<script src="{get_relative_url(PLOTLY, page.url)}"></script>'
        "<script>Plotly.setPlotConfig({showSendToCloud: false, displaylogo: false})</script>"
        f'<p><a href="{notebook}" download>Download this notebook</a></p>' + FROM_A_CDN.sub("", html)
    )
