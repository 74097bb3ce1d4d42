"""What Windows does differently with paths, text and open files, acted out on this system."""

import os
from unittest import mock

import pytest

from leafpool_client.selfplay import files
from leafpool_server.cli import contestants
from leafpool_server.cli.usi import _decoded


@pytest.mark.parametrize(
    ("separator", "line", "words"),
    [
        ("\\", r'C:\usi\go.exe "D:\my nets\#1.onnx"', [r"C:\usi\go.exe", r"D:\my nets\#1.onnx"]),
        ("/", r"./my\ engine 'a b' #1", ["./my engine", "a b", "#1"]),
    ],
)
def test_an_engines_command_keeps_its_paths(separator, line, words):
    with mock.patch.object(os, "sep", separator):
        [player] = contestants.read_contestants("shogi", f"usi={line},nodes=1", versions=0)
    assert player._command == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp932"])
def test_a_gui_may_write_in_the_systems_encoding(encoding):
    line = "setoption name ModelFile value C:\\将棋\\model.onnx\r\n"
    with mock.patch("locale.getencoding", return_value="cp932"):
        assert _decoded(line.encode(encoding)) == line


def test_a_file_that_is_open_elsewhere_is_replaced_when_it_closes(tmp_path, monkeypatch):
    def write(content, refusals):
        outcomes = [*[PermissionError] * refusals, mock.DEFAULT]
        refusing = mock.patch("os.replace", wraps=os.replace, side_effect=outcomes)
        with refusing, files.atomic_write(tmp_path / "file") as file:
            file.write(content)

    write(b"first", refusals=2)
    monkeypatch.setattr(files, "REPLACE_SECONDS", 0.1)
    with pytest.raises(PermissionError):
        write(b"second", refusals=100)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
