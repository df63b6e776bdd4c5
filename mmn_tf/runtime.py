"""Process-wide settings for the `mmn` command, and the first import of TensorFlow."""

import atexit
import gc
import importlib
import logging
import os
import sys

from mmn_tf import hardware


def configure_process() -> None:
    """Applies the settings that a library must not impose on its caller. It does not import TensorFlow."""
    hardware.configure_runtime()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") >= "2":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    gc.set_threshold(100_000)  # Importing and tracing make millions of long-lived objects, which need no collection.
    atexit.register(gc.freeze)  # Nor at exit.


def import_tensorflow() -> None:
    """If TF_CPP_MIN_LOG_LEVEL is 3, also suppresses the messages that TensorFlow writes before it reads that level."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        importlib.import_module("tensorflow")
        return
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    for library in ("tensorflow", "absl"):
        logging.getLogger(library).setLevel(logging.ERROR)


def start_tensorflow() -> None:
    """Starts TensorFlow as the `mmn` command does."""
    configure_process()
    import_tensorflow()
