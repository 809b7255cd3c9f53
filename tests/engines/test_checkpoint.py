import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.errors import StudyError
from cotstudy.runner.backends import engine_settings
from cotstudy.settings import Options

FIRST_COMMIT, LATER_COMMIT = "a" * 40, "b" * 40


@pytest.fixture
def serve_hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as hub:
        url = f"http://127.0.0.1:{hub.server_port}"
        file_url = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", file_url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield lambda handler: setattr(hub, "RequestHandlerClass", handler)
        hub.shutdown()


class GatedHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(403)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()


def moving_hub(folder):
    """Serves a folder's files from the first commit, while its API says that main has moved on."""

    class MovingHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/resolve/" in self.path:
                body = (folder / Path(self.path).name).read_bytes()
            elif "/tree/" in self.path:
                files = [
                    {"type": "file", "path": f.name, "oid": f.name, "size": f.stat().st_size}
                    for f in folder.iterdir()
                ]
                body = json.dumps(files).encode()
            else:
                body = json.dumps({"id": "owner/moving", "sha": LATER_COMMIT}).encode()
            commit = LATER_COMMIT if LATER_COMMIT in self.path else FIRST_COMMIT
            self.send_response(200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    return MovingHub


def test_a_gated_model(serve_hub):
    serve_hub(GatedHub)
    with pytest.raises(StudyError, match="is gated"):
        Checkpoint("owner/gated")


def test_all_files_come_from_one_commit_though_main_moves(serve_hub, tiny_model):
    serve_hub(moving_hub(Path(tiny_model)))
    checkpoint = Checkpoint("owner/moving")
    checkpoint.download()
    assert [folder.name for folder in checkpoint.folder.parent.iterdir()] == [FIRST_COMMIT]
    assert checkpoint.has_weights_on_disk


def test_a_models_own_code_needs_consent(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "x", "auto_map": {"AutoConfig": "c.C"}}')
    (tmp_path / "c.py").write_text("open('ran', 'w')")
    with pytest.raises(StudyError, match="--trust-remote-code"):
        Checkpoint(str(tmp_path), settings=engine_settings(Options()))
    assert not (tmp_path / "ran").exists()


def test_an_encoder_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(StudyError, match="not a causal language model"):
        Checkpoint(str(tmp_path))
