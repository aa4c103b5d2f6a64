import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "scripting.md"


def test_the_examples_run(tmp_path, monkeypatch):
    text = PAGE.read_text("utf-8")
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert len(blocks) == text.count("```") // 2 > 0
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks:
        above = "\n" * text.count("\n", 0, block.start(1))  # so that a failure names its line
        exec(compile(above + block[1], PAGE, "exec"), names)
    assert (tmp_path / "results" / "index.html").is_file()
