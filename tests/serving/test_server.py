"""Every server here listens on a free loopback port."""

import asyncio
import base64
import contextlib
import itertools
import json
import random
import socket
import threading

import aiohttp
import pytest

from mmn_tf import UserError, limits
from mmn_tf.example import Example
from mmn_tf.serving import server as server_module
from mmn_tf.serving.batcher import Batcher, split_by_length
from mmn_tf.serving.protocol import parse_predict_request
from mmn_tf.serving.server import Server, ServerOptions
from mmn_tf.tasks.span.answer import SpanAnswer

PREDICT_PATH = "/v1/models/test:predict"
ROW = {"passage": "The lynx lives in Oslo. The otter lives in Lima.", "question": "Where does the otter live?"}


class EchoModel:
    """Answers with the question once `release_event` is set, and fails on the question "fail"."""

    def __init__(self, is_released=True):
        self.batches, self.release_event = [], threading.Event()
        if is_released:
            self.release_event.set()

    def __call__(self, examples):
        self.batches.append([example.question for example in examples])
        assert self.release_event.wait(30)
        if any(example.question == "fail" for example in examples):
            raise UserError("the outputs are NaN")
        return [SpanAnswer(example.question, 0, 1, 1.0) for example in examples]


@contextlib.asynccontextmanager
async def start_server(predict_batch, task="span", **options):
    """Yields a function that sends a request and returns its status and JSON body."""
    listener = socket.create_server(("127.0.0.1", 0))
    server = Server(Batcher(predict_batch, 4, 1), ServerOptions("test", task, **options))
    async with (
        server.accept_requests(listener),
        aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as session,
    ):

        async def send_request(body=None, method="POST", path=PREDICT_PATH, **arguments):
            async with session.request(method, path, json=body, **arguments) as response:
                return response.status, await response.json()

        yield send_request


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


@pytest.mark.parametrize(("task", "fields"), [("span", {}), ("choice", {"options": ["Oslo", "Lima", ""]})])
def test_both_request_formats_give_the_readers_answers(task, fields, request):
    reader = request.getfixturevalue(f"{task}_reader")
    rows = [ROW | fields, ROW | fields | {"question": "Where does the lynx live?"}]
    expected = [answer.as_record() | {"valid": True} for answer in reader.answer_batch(rows)]

    def transpose(records):
        return {name: [record[name] for record in records] for name in records[0]}

    async def run():
        async with start_server(reader.answer_batch, task) as send_request:
            assert await send_request({"instances": rows}) == (200, {"predictions": expected})
            body, path = {"inputs": transpose(rows), "signature_name": "serving_default"}, "/v1/models/test/versions/1"
            assert await send_request(body, path=f"{path}:predict") == (200, {"outputs": transpose(expected)})
            status, model_status = await send_request(method="GET", path=path)
            assert (status, model_status["model_version_status"][0]["state"]) == (200, "AVAILABLE")

    asyncio.run(run())


def test_a_byte_order_mark_and_base64_are_decoded():
    row = ROW | {"question": {"b64": base64.b64encode("Café?".encode()).decode()}}
    body = json.dumps({"instances": [row]}).encode("utf-8-sig")
    assert parse_predict_request(body, "span").examples[0].question == "Café?"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"instances": "caf\xe9"}', "not valid JSON"),
        pytest.param(b"[" * 1_000_000, "nested too deeply", id="nested"),
        ([ROW], 'either "instances" or "inputs"'),
        ({"instances": [ROW], "inputs": {}}, 'either "instances" or "inputs"'),
        ({"instances": [ROW], "signature_name": "tokens"}, "received 'tokens'"),
        ({"instances": ROW}, "must be a list"),
        ({"instances": []}, "received 0"),
        ({"instances": [ROW] * (limits.MAX_REQUEST_INSTANCES + 1)}, "received 1,025"),
        ({"instances": [ROW, "text"]}, r"instances\[1\]: must be an object"),
        ({"instances": [ROW | {"passage": "\ud800"}]}, "not valid Unicode"),
        ({"instances": [ROW | {"passage": {"b64": "!"}}]}, "^b64 must be"),
        ({"instances": [ROW | {"options": ["a", "b"]}]}, "has options"),
        ({"inputs": ROW}, "object of lists"),
        ({"inputs": {"passage": ["a"], "question": ["b", "c"]}}, "received 1 and 2"),
        ({"inputs": {"passage": ["a"]}}, r"inputs\[0\]: the question is missing"),
    ],
)
def test_an_invalid_body_names_the_cause(body, message):
    with pytest.raises(UserError, match=message):
        parse_predict_request(body if isinstance(body, bytes) else json.dumps(body).encode(), "span")


def test_each_error_has_a_status_and_a_json_message(monkeypatch):
    async def generate_chunks(size, delay=0):
        yield b" " * size
        await asyncio.sleep(delay)

    cases = [
        ({"body": {"instances": [ROW | {"question": " "}]}}, 400, "instances[0]: the question is empty"),
        ({"data": b"not gzip", "headers": {"Content-Encoding": "gzip"}}, 400, "encoding"),
        ({"path": "/v1/models/other:predict"}, 404, "this server has 'test'"),
        ({"path": "/v1/models/test/versions/2", "method": "GET"}, 404, "version 2"),
        ({"path": "/v1/models/test:classify"}, 404, f"POST {PREDICT_PATH}"),
        ({"method": "GET"}, 405, f"POST {PREDICT_PATH}"),
        ({"data": b" " * 1001}, 413, "--max_body_bytes=1000"),
        ({"data": generate_chunks(1001)}, 413, "--max_body_bytes=1000"),
        ({"body": {"instances": [ROW | {"question": "fail"}]}}, 500, "the outputs are NaN"),
    ]

    async def run():
        async with start_server(EchoModel(), max_body_bytes=1000, max_queue_length=1) as send_request:
            for arguments, expected_status, message in cases:
                status, body = await send_request(**arguments)
                assert status == expected_status and message in body["error"], arguments
            assert (await send_request({"instances": [ROW]}))[0] == 200
            monkeypatch.setattr(server_module, "BODY_TIMEOUT_SECONDS", 0.01)
            assert (await send_request(data=generate_chunks(1, delay=30)))[0] == 408

    asyncio.run(run())


def test_a_full_queue_rejects_predictions_and_still_reports_status():
    async def run():
        model = EchoModel(is_released=False)
        async with start_server(model, max_queue_length=1) as send_request:
            first_request = asyncio.create_task(send_request({"instances": [ROW]}))
            await wait_until(lambda: model.batches)
            assert (await send_request({"instances": [ROW]}))[0] == 503
            assert (await send_request(method="GET", path="/v1/models/test"))[0] == 200
            model.release_event.set()
            assert (await first_request)[0] == (await send_request({"instances": [ROW]}))[0] == 200

    asyncio.run(run())


def test_waiting_requests_share_batches_and_a_failure_or_cancellation_affects_only_its_own():
    async def run():
        model = EchoModel(is_released=False)
        batcher = Batcher(model, batch_size=3, worker_count=1)
        requests = [["a"], ["b", "c"], ["cancelled"], ["d", "e"], ["fail"], ["f"]]
        tasks = [
            asyncio.create_task(batcher.predict([Example(0, "", question) for question in questions]))
            for questions in requests
        ]
        await wait_until(lambda: model.batches)
        tasks.pop(2).cancel()
        await asyncio.sleep(0.01)
        model.release_event.set()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        batcher.close()
        assert model.batches[:3] == [["a"], ["b", "c", "d"], ["e", "fail", "f"]]
        assert isinstance(results.pop(3), UserError)
        assert [[answer.answer for answer in answers] for answers in results] == [["a"], ["b", "c"], ["d", "e"], ["f"]]

    asyncio.run(run())


def test_split_by_length_matches_an_exhaustive_search():
    rng = random.Random(0)

    def compute_cost(batches):
        return max(max(batch) * (len(batch) + 1) for batch in batches if batch)

    for _ in range(100):
        lengths = [rng.randint(1, 300) for _ in range(rng.randint(1, 8))]
        batches = split_by_length(lengths, max_batch_count=2, batch_size=5)
        assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
        assert len(batches) <= 2 and max(map(len, batches)) <= 5
        partitions = (
            [[length for length, side in zip(lengths, sides, strict=True) if side == batch] for batch in (0, 1)]
            for sides in itertools.product((0, 1), repeat=len(lengths))
        )
        expected = min(compute_cost(partition) for partition in partitions if max(map(len, partition)) <= 5)
        assert compute_cost([[lengths[index] for index in batch] for batch in batches]) == expected
