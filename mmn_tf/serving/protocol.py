"""The JSON bodies of TensorFlow Serving's REST API, for the `serving_default` signature of an export."""

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from mmn_tf import limits
from mmn_tf.datasets.validation import parse_example
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.records.fields import quote_value
from mmn_tf.tasks.task import Answer

MODEL_VERSION = "1"
MODEL_STATUS = {
    "model_version_status": [
        {"version": MODEL_VERSION, "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    ]
}
_SIGNATURE_NAME = "serving_default"


class PredictRequest(NamedTuple):
    examples: list[Example]
    is_columnar: bool  # Whether the body has `inputs` rather than `instances`.

    def format_response(self, answers: Sequence[Answer]) -> dict[str, Any]:
        """Like an export, it includes `valid`, which is always true because an invalid row fails its request."""
        rows = [answer.as_record() | {"valid": True} for answer in answers]
        if self.is_columnar:
            return {"outputs": {name: [row[name] for row in rows] for name in rows[0]}}
        return {"predictions": rows}


def parse_predict_request(body: bytes, task: str) -> PredictRequest:
    """Validates every row for a model of `task`. Raises UserError with the location and cause of the first error."""
    request = _parse_json(body)
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise UserError('the body must be a JSON object with either "instances" or "inputs"')
    if (signature_name := request.get("signature_name") or _SIGNATURE_NAME) != _SIGNATURE_NAME:
        raise UserError(f"signature_name must be {_SIGNATURE_NAME!r}; received {quote_value(signature_name)}")
    is_columnar = "inputs" in request
    rows = _transpose_inputs(request["inputs"]) if is_columnar else request["instances"]
    if not isinstance(rows, list):
        raise UserError(f"instances must be a list of objects; received {type(rows).__name__}")
    _check_row_count(len(rows))
    examples = []
    for index, row in enumerate(rows):
        try:
            examples.append(parse_example(row, index, task))
        except UserError as error:
            raise UserError(f"{'inputs' if is_columnar else 'instances'}[{index}]: {error}") from None
    return PredictRequest(examples, is_columnar)


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body, object_hook=_decode_base64)
    except UserError:
        raise
    except RecursionError:
        raise UserError("the body is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"the body is not valid JSON ({error})") from None


def _decode_base64(value: dict[str, Any]) -> Any:
    """The protocol allows any string to be written as {"b64": ...}."""
    if value.keys() != {"b64"}:
        return value
    try:
        return base64.b64decode(value["b64"], validate=True).decode()
    except TypeError, ValueError:
        raise UserError(f"b64 must be UTF-8 text in Base64; received {quote_value(value['b64'])}") from None


def _transpose_inputs(inputs: Any) -> list[dict[str, Any]]:
    if not isinstance(inputs, dict) or not all(isinstance(column, list) for column in inputs.values()):
        raise UserError('inputs must be an object of lists, as in {"passage": [...], "question": [...]}')
    lengths = sorted({len(column) for column in inputs.values()})
    if len(lengths) > 1:
        raise UserError(f"the lists in inputs must have equal lengths; received {lengths[0]} and {lengths[-1]}")
    _check_row_count(max(lengths, default=0))
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


def _check_row_count(row_count: int) -> None:
    if not 1 <= row_count <= limits.MAX_REQUEST_INSTANCES:
        raise UserError(f"a request must have from 1 to {limits.MAX_REQUEST_INSTANCES:,} rows; received {row_count:,}")
