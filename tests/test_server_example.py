"""examples/serve_watch_list.py, over a real socket on loopback."""

import io
import json
import runpy
import threading
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import soundfile
from werkzeug.serving import make_server

import kwfast

EXAMPLE = runpy.run_path(Path(__file__).resolve().parents[1] / "examples" / "serve_watch_list.py")


@pytest.fixture
def ask(default_model, tmp_path):
    app = EXAMPLE["create_app"](kwfast.WatchList(tmp_path / "callers.h5", default_model))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()

    def ask(method, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        connection.request(method, path, body, headers or {})
        with connection.getresponse() as response:
            return response.status, json.loads(response.read() or "null")

    yield ask
    server.shutdown()


@pytest.fixture(scope="module")
def calls(simulated_sides):
    return [simulated_sides[id].path.read_bytes() for id in ("eval00-0", "eval00-1", "eval01-0")]


def test_speakers_are_enrolled_found_and_forgotten(ask, calls, default_model):
    known, call, other = calls
    assert ask("PUT", "/speakers/Zo%C3%AB", known) == (201, {"name": "Zoë"})
    assert ask("PUT", "/speakers/bo", other)[0] == 201
    llr = pytest.approx(default_model.verify(kwfast.Side(known), kwfast.Side(call)).llr, abs=0.01)
    assert ask("POST", "/speakers/Zo%C3%AB/verify", call)[1]["llr"] == llr
    assert ask("POST", "/identify?false_alarm_rate=0.2", call)[1]["candidates"][0] == {"name": "Zoë", "llr": llr}
    assert ask("DELETE", "/speakers/Zo%C3%AB") == (204, None)
    assert ask("GET", "/speakers") == (200, {"names": ["bo"]})


def test_bad_requests_get_clear_errors_and_change_nothing(ask, calls):
    known, call, _ = calls
    ask("PUT", "/speakers/ann", known)
    soundfile.write(long := io.BytesIO(), np.zeros(601 * 8000, np.int16), 8000, format="FLAC")
    for request, status, message in [
        (("PUT", "/speakers/ann", call), 400, "already"),
        (("PUT", "/speakers/bo", b"no audio at all"), 400, "cannot be read as audio"),
        (("PUT", "/speakers/bo", b""), 400, "empty"),
        (("PUT", "/speakers/bo", long.getvalue()), 413, "at most 600 s"),
        (("PUT", "/speakers/bo", None, {"Content-Length": 10**9}), 413, "at most 20,000,000 bytes"),
        (("PUT", "/speakers/bo", b"0\r\n\r\n", {"Transfer-Encoding": "chunked"}), 411, "Content-Length"),
        (("PUT", "/speakers/bo", b"--", {"Content-Type": "multipart/form-data"}), 415, "not a form"),
        (("POST", "/speakers/bo/verify", call), 404, "not listed"),
        (("DELETE", "/speakers/bo"), 404, "not listed"),
        (("POST", "/identify?false_alarm_rate=low", call), 400, "must be a number"),
        (("POST", "/identify?false_alarm_rate=7", call), 400, "rate"),
        (("GET", "/speakers", None, {"Host": "elsewhere.invalid"}), 400, "not trusted"),
    ]:
        found, answer = ask(*request)
        assert (found, message in answer["error"]) == (status, True), answer
    assert ask("GET", "/speakers")[1] == {"names": ["ann"]}
