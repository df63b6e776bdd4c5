import stat
from pathlib import Path

import pytest

from mmn_tf.storage import files


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_replacing_a_file_keeps_its_permissions(mode, tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    path.chmod(mode)
    with files.open_atomic(path) as file:
        assert stat.S_IMODE(Path(file.name).stat().st_mode) == mode
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
