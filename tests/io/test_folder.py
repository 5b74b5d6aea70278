import errno
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dicast import DicastWarning, InputError
from dicast._io.writers.folder import check_folder, write_folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != "record.json"}


def write(folder, **files):
    write_folder(folder, files, "record.json", {})


def test_a_second_run_replaces_ours_and_keeps_theirs(tmp_path):
    write(tmp_path, a="1", b="1")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, a="2", b=None, notes=None)
    assert contents(tmp_path) == {"a": "2", "notes": "mine"}


@pytest.mark.parametrize("name", ["a", "record.json"])
def test_a_file_that_we_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        write(tmp_path, a="1")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_input_is_never_replaced(tmp_path):
    write(tmp_path, a="1")
    with pytest.raises(InputError, match="is reading"):
        check_folder(tmp_path, ["a"], "record.json", [tmp_path / "a"])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_failure_while_writing_changes_nothing(tmp_path, error):
    def fail(path):
        path.write_text("half")
        raise error

    write(tmp_path / "old", a="1", b="1")
    for name in ("old", "new"):
        with pytest.raises(type(error)):
            write(tmp_path / name, a="2", b=fail)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
    assert contents(tmp_path / "old") == {"a": "1", "b": "1"}


def test_ctrl_c_waits_until_all_files_are_in_place(tmp_path, monkeypatch):
    write(tmp_path, a="1", b="1")
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *a: (replace(*a), signal.raise_signal(signal.SIGINT))
    )
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, a="2", b="2")
    assert contents(tmp_path) == {"a": "2", "b": "2"}


def test_a_file_of_ours_that_was_edited_is_set_aside(tmp_path):
    write(tmp_path, a="1", b="1")
    for name in "ab":
        (tmp_path / name).write_text("corrected by hand")
    with pytest.warns(DicastWarning, match="had been changed"):
        write(tmp_path, a="2", b=None)
    kept = dict.fromkeys(["a.edited-1", "b.edited-1"], "corrected by hand")
    assert contents(tmp_path) == {"a": "2", **kept}


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_a_kill_while_writing_leaves_earlier_output_whole(tmp_path):
    write(tmp_path, a="1", b="1")
    program = (
        "import os, pathlib, sys; from dicast._io.writers.folder import write_folder; "
        "files = {'a': '2', 'b': lambda path: os.kill(os.getpid(), 9)}; "
        "write_folder(pathlib.Path(sys.argv[1]), files, 'record.json', {})"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -9
    assert [(tmp_path / name).read_text() for name in "ab"] == ["1", "1"]
    write(tmp_path, a="3", b="3")
    assert (tmp_path / "b").read_text() == "3"


KILLED = """
import itertools, os, pathlib, sys
from dicast._io.writers.folder import write_folder

folder, steps = pathlib.Path(sys.argv[1]), itertools.count(1)

def kill(event, arguments):
    paths = [pathlib.Path(each) for each in arguments if isinstance(each, str)]
    if event in ("os.rename", "os.remove") and any(path.parent == folder for path in paths):
        if next(steps) == int(sys.argv[2]):
            os.kill(os.getpid(), 9)

sys.addaudithook(kill)
write_folder(folder, {"a": "2", "b": None, "c": "2", "fit.nc": "2"}, "record.json", {"run": "2"})
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_a_kill_at_any_rename_leaves_the_files_of_one_run(tmp_path):
    runs = set()
    for step in itertools.count(1):
        folder, record = tmp_path / str(step), tmp_path / str(step) / "record.json"
        write_folder(folder, dict.fromkeys(("a", "b", "fit.nc"), "1"), record.name, {"run": "1"})
        status = subprocess.run([sys.executable, "-c", KILLED, folder, str(step)]).returncode
        left = {path.name: path.read_text() for path in folder.glob("[abcf]*")}
        assert set(left.values()) == {left["fit.nc"]}
        if record.exists():
            listing = json.loads(record.read_text())
            assert left == dict.fromkeys(listing["files"], listing["run"])
        if status == 0:
            break
        assert status == -9
        runs.add(left["fit.nc"])
        write_folder(folder, {"a": "3", "b": "3", "c": None, "fit.nc": "3"}, record.name, {})
        assert [path.read_text() for path in folder.glob("[abcf]*")] == ["3"] * 3
    assert runs == {"1", "2"}


@pytest.mark.parametrize("name", ["x" * 300, f"new/{'x' * 300}/out", "a\0b"], ids=len)
def test_a_folder_that_cannot_be_made_is_refused_beforehand(tmp_path, name):
    with pytest.raises(InputError, match=r"cannot be made .* Choose another place"):
        check_folder(tmp_path / name, ["a"], "record.json")
    assert not list(tmp_path.iterdir())
