import re
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("ignore::dicast.DicastWarning")
def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "confidence" in capsys.readouterr().out
