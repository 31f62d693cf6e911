import pytest

pytestmark = pytest.mark.clients


def test_posteriors_answers_derivations_and_figures_render_in_a_real_notebook(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.delenv("MPLBACKEND", raising=False)
    model = "p ~ Beta(1, 1)\nk ~ Binomial(5, p)\ndata k = 3\nask mean(p)\nplot p"
    cells = [
        f"import bayessym as bs\npost = bs.loads({model!r})\npost",
        "post.mean('p')",
        "post.derivation()",
        "post.plot('p');",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    posterior, answer, derivation, figure = (cell.outputs[-1].data for cell in notebook.cells)
    assert "\\mathrm{Beta}" in posterior["text/markdown"] and "frac{4}{7}" in answer["text/latex"]
    assert "\\boxed" in derivation["text/markdown"] and "data:image/png" in derivation["text/markdown"]
    assert "image/png" in figure
