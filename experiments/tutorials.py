"""Run the tutorials, or those named, and keep their outputs in the notebooks."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

# This renderer's figures show on the docs site as well as in JupyterLab.
os.environ |= {"PLOTLY_RENDERER": "plotly_mimetype+notebook_connected", "TQDM_DISABLE": "1"}
for file in sys.argv[1:] or sorted(Path("docs/tutorials").glob("*.ipynb")):
    notebook = nbformat.read(file, 4)
    with TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=folder)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):  # progress bars are widgets
        cell.outputs = [
            out for out in cell.outputs if not any("widget" in kind for kind in out.get("data", ()))
        ]
    nbformat.write(notebook, file)
