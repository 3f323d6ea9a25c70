"""Put the page of an audit in the docs site, where it uses the site's copy of Plotly in place of its own."""

import sys
from pathlib import Path

from plotly.offline import get_plotlyjs

page = Path(sys.argv[1]).read_text("utf-8").replace(get_plotlyjs(), "")
script = '<script src="assets/plotly.min.js"></script>'
Path("docs/audit.html").write_text(page.replace("</head>", f"{script}\n</head>", 1), "utf-8")
