"""Writing results."""

import os
import stat

import pytest

from insitu._files import write_files


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o666, 0o750])
def test_a_draft_has_its_targets_permissions_before_its_first_byte(tmp_path, mode):
    (target := tmp_path / "out").write_text("before")
    target.chmod(mode)
    write_files({str(target): lambda file: file.write(b"%d" % os.fstat(file.fileno()).st_mode)})
    assert int(target.read_text()) == target.stat().st_mode == stat.S_IFREG | mode


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write_files({str(tmp_path / "out"): "text"})
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "usual").stat().st_mode
