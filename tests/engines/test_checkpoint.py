import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.errors import StudyError


class GatedHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(403)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()


def test_a_gated_model(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        url = f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(StudyError, match="is gated"):
            Checkpoint("owner/gated")
        hub.shutdown()


def test_a_models_own_code_needs_consent(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "x", "auto_map": {"AutoConfig": "c.C"}}')
    (tmp_path / "c.py").write_text("open('ran', 'w')")
    with pytest.raises(StudyError, match="--trust-remote-code"):
        Checkpoint(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_an_encoder_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(StudyError, match="not a causal language model"):
        Checkpoint(str(tmp_path))
