import http.client
import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.helpers import SPAN_RUN, start_command

ROW = {"passage": "The lynx lives in Oslo. The otter lives in Lima.", "question": "Where does the otter live?"}


def test_sigterm_finishes_a_request_that_is_still_being_received(span_reader):
    body = json.dumps({"instances": [ROW]}).encode()
    with start_command("serve", SPAN_RUN, "--port=0", stderr=subprocess.PIPE) as server:
        try:
            url = urlsplit(server.stderr.readline().split()[1])
            assert (url.hostname, url.path) == ("127.0.0.1", f"/v1/models/{SPAN_RUN.name}")
            connection, idle_connection = (http.client.HTTPConnection(url.netloc, timeout=60) for _ in range(2))
            connection.request("POST", f"{url.path}:predict", body[:10], {"Content-Length": len(body)})
            idle_connection.request("GET", url.path)  # Its response shows that the earlier request has been accepted.
            assert idle_connection.getresponse().status == 200
            server.terminate()
            assert server.stderr.readline() == "Stopping; open requests: 1\n"
            connection.send(body[10:])
            [prediction] = json.load(connection.getresponse())["predictions"]
            assert prediction == pytest.approx(span_reader.answer(**ROW).as_record() | {"valid": True}, abs=1e-5)
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_invalid_flags_name_the_cause(mmn):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_flag = f"--port={listener.getsockname()[1]}"
        assert "Address already in use" in mmn("serve", SPAN_RUN, port_flag, status=2)
        assert "give --model_name" in mmn("serve", SPAN_RUN, port_flag, "--model_name=a/b", status=2)
        assert "--host is empty" in mmn("serve", SPAN_RUN, port_flag, "--host=", status=2)


def test_a_missing_extra_is_named(mmn, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert "mmn_tf[serve]" in mmn("serve", SPAN_RUN, "--port=0", status=2)
