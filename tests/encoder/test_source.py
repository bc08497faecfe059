"""Finding and downloading an encoder, against a mock of the hub on loopback.

huggingface_hub reads its settings once, and OpenVINO reports on import, so each use is a process of its own.
"""

import hashlib
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from kwfast.encoder.encoder import load_encoder
from kwfast.encoder.source import DEFAULT_ENCODER, encoder_file, encoder_name, hub_name
from kwfast.errors import InputError
from tests.encoder.toys import write_toy

USE = """
import sys
from kwfast.encoder.encoder import load_encoder
from kwfast.errors import KwfastError
try:
    print(load_encoder().identity.name)
except KwfastError as error:
    print("refused:", error)
assert not any(name.startswith("openvino_telemetry") for name in sys.modules)
"""
# Stops the process, so that a library cannot catch the refusal and carry on.
FORBID_NETWORK = """
import os, sys
EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "os.fork", "os.posix_spawn"}
sys.addaudithook(lambda event, arguments: event in EVENTS and os._exit(9))
"""


@pytest.fixture
def hub(tmp_path):
    """Serves a toy encoder under the default's name, and lists the requests."""
    content = write_toy(tmp_path / "toy.onnx").read_bytes()
    repository, file = hub_name(DEFAULT_ENCODER)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.server.requests.append(self.command)
            found = self.path == f"/{repository}/resolve/main/{file}"
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content) if found else 0))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def use(hub, tmp_path):
    """Loads the encoder in a new process, as a user with an empty home folder would."""

    def run(before="", **variables):
        kept = {key: value for key, value in os.environ.items() if key in ("PATH", "PYTHONPATH", "SYSTEMROOT")}
        own = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        command = [sys.executable, "-c", before + USE]
        return subprocess.run(command, env=kept | own | variables, capture_output=True, text=True, timeout=120)

    return run


def test_the_encoder_is_downloaded_once_and_then_no_connection_is_opened(hub, use):
    assert use(FORBID_NETWORK).returncode == 9  # so the guard does see a download
    first = use(TQDM_POSITION="-1")  # shows the bar though stderr is not a terminal
    assert first.stdout.strip() == DEFAULT_ENCODER
    assert "100%" in first.stderr
    assert hub.requests == ["HEAD", "GET"]
    again = use(FORBID_NETWORK)
    assert (again.returncode, again.stdout) == (0, first.stdout)


def test_a_file_needs_no_connection(use, tmp_path):
    done = use(FORBID_NETWORK, KWFAST_ENCODER=str(tmp_path / "toy.onnx"))
    assert (done.returncode, done.stdout.strip()) == (0, "toy.onnx")


@pytest.mark.parametrize("variables", [{"HF_HUB_OFFLINE": "1"}, {"KWFAST_ENCODER": "nobody/nothing/absent.onnx"}])
def test_a_failed_download_says_how_to_give_a_file(use, variables):
    assert "give its path in KWFAST_ENCODER or --encoder" in use(**variables).stdout


def test_a_missing_extra_is_named(use, tmp_path):
    done = use("import sys; sys.modules['openvino'] = None", KWFAST_ENCODER=str(tmp_path / "toy.onnx"))
    assert "pip install 'kwfast[neural]'" in done.stdout


def test_a_given_name_comes_before_the_variable_and_that_before_the_default(monkeypatch):
    monkeypatch.setenv("KWFAST_ENCODER", "set.onnx")
    assert (encoder_name("given.onnx"), encoder_name()) == ("given.onnx", "set.onnx")
    monkeypatch.delenv("KWFAST_ENCODER")
    assert encoder_name() == DEFAULT_ENCODER


@pytest.mark.parametrize("name", ["absent.onnx", "models/speaker/absent.onnx", "./a/b/absent.onnx", "models"])
def test_a_misspelt_path_is_not_taken_for_a_hub_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert hub_name(name) is None
    with pytest.raises(InputError, match="no such file"):
        encoder_file(name)


def test_a_process_reads_each_file_once(tmp_path):
    path = write_toy(tmp_path / "toy.onnx")
    assert load_encoder(path) is load_encoder(str(path))
