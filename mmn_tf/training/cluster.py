"""This process's role in a multi-worker cluster."""

import json
import os

from mmn_tf.errors import UserError


def is_chief() -> bool:
    """Whether this process evaluates and writes the run: it is the only one, the chief, or else worker 0."""
    if not os.environ.get("TF_CONFIG"):
        return True
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        chief_type = "chief" if "chief" in config["cluster"] else "worker"
        return (config["task"]["type"], config["task"]["index"]) == (chief_type, 0)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"TF_CONFIG must be JSON with a cluster and a task's type and index ({error!r})") from error
