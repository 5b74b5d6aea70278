import numba

from dicast._utils import compile as policy
from dicast._utils.cache import on_compile


def test_the_cache_key_follows_imports_and_nothing_else(tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "caller.py": "from dicast.deep import (\n    middle,\n)\n",
        "deep/middle.py": "from dicast.callee import helper\n",
        "callee.py": "one",
        "stranger.py": "one",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = policy.source_digest(tmp_path / "caller.py", tmp_path)
    (tmp_path / "stranger.py").write_text("two")
    assert policy.source_digest(tmp_path / "caller.py", tmp_path) == before
    (tmp_path / "callee.py").write_text("two")
    assert policy.source_digest(tmp_path / "caller.py", tmp_path) != before


def double(x):
    return 2 * x


def test_code_is_cached_in_our_folder_and_numbas_setting_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "cache_root", lambda: tmp_path)
    theirs, compiles = numba.config.CACHE_DIR, []
    for _ in range(2):
        with on_compile(lambda: compiles.append(1)):
            assert policy.compiled(double)(4) == 8
    assert compiles == [1]
    assert list(tmp_path.rglob("*.nbi"))
    assert theirs == numba.config.CACHE_DIR


def test_it_runs_without_a_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DICAST_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(policy, "cache_root", policy.cache_root.__wrapped__)
    assert policy.cache_root() is None
    assert policy.compiled(double)(4) == 8
