"""A folder of notebooks, and the ways to run them with nobody watching."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LOAD = "%load_ext jupyter_pikuri"
BIN = Path(sys.executable).parent


class Project:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = {k: v for k, v in environment.items() if k != "PYTEST_CURRENT_TEST"}

    def write(self, *sources, name="a.ipynb", kernel="ipykernel7"):
        cells = [nbformat.v4.new_code_cell(s) if isinstance(s, str) else s for s in sources]
        for at, cell in enumerate(cells):
            cell.id = f"c{at}"
        spec = {"name": kernel, "display_name": kernel, "language": "python"}
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), self.folder / name
        )
        return self.folder / name

    def read(self, name="a.ipynb"):
        notebook = nbformat.read(self.folder / name, 4)
        nbformat.validate(notebook)
        return notebook

    def change(self, index, source, name="a.ipynb"):
        notebook = self.read(name)
        notebook.cells[index].source = source
        nbformat.write(notebook, self.folder / name)

    def record(self, name="a"):
        return json.loads((self.folder / f"{name}.pikuri.json").read_text())

    def start(self, program, *arguments, **variables):
        merged = {k: v for k, v in (self.environment | variables).items() if v is not None}
        pipes = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "stdin": subprocess.DEVNULL,
        }
        return subprocess.Popen(
            [BIN / program, *arguments], cwd=self.folder, env=merged, text=True, **pipes
        )

    def call(self, program, *arguments, expect=0, **variables):
        process = self.start(program, *arguments, **variables)
        said = process.communicate(timeout=170)[0]
        assert process.returncode == expect, said
        assert "Traceback (most recent call last):\n  File" not in said, said
        return said

    def pikuri(self, *arguments, **options):
        return self.call("pikuri", *arguments, **options)

    def run(self, *arguments, name="a.ipynb", **options):
        return self.pikuri("run", name, "--in-place", "--approve", "all", *arguments, **options)

    def nbclient(self, name="a.ipynb", **variables):
        """Plain nbclient, which knows nothing of us. Gives the text of each cell's outputs."""
        notebook = self.read(name)
        environment = self.environment | {"PIKURI_APPROVE": "all"} | variables
        NotebookClient(notebook).execute(env=environment, cwd=str(self.folder))
        return texts(notebook)


def texts(notebook):
    def text(output):
        return output.get("text") or output.get("data", {}).get("text/plain", "")

    return ["".join(map(text, cell.get("outputs", []))) for cell in notebook.cells]
