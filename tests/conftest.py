import os
import shutil

import pytest

import mmn_tf
from mmn_tf.cli.main import main
from mmn_tf.runtime import start_tensorflow
from tests.helpers import CHOICE_RUN, SPAN_RUN

os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Tiny models take longer to compile than to run.
start_tensorflow()

import tensorflow as tf  # noqa: E402

tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.config.list_logical_devices()  # Initialises both devices, so that a run with one replica cannot replace them.


@pytest.fixture(scope="session", autouse=True)
def empty_data_directory(tmp_path_factory):
    os.environ["MMN_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("MMN_DATA_DIR", str(tmp_path / "data"))
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def mmn(capsys):
    """Runs the command in this process and returns what it printed: output if it succeeds, else its error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        exit_status, printed = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert exit_status == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def span_run_copy(tmp_path):
    return shutil.copytree(SPAN_RUN, tmp_path / "run")


@pytest.fixture(scope="session")
def choice_reader():
    return mmn_tf.load(CHOICE_RUN)


@pytest.fixture(scope="session")
def span_reader():
    return mmn_tf.load(SPAN_RUN)
