"""As much of the Hugging Face Hub as creating a Space and uploading a folder needs, on loopback."""

import base64
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

TOKEN = "hf_mock"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.refusal:
            self.answer({"error": "Repository not found"}, 404)
            return
        files = [{"type": "file", "path": path, "size": 0, "oid": "0"} for path in self.server.files]
        self.answer(files if "/tree/" in self.path else {"id": "ada/derain", "sha": "0"})

    def do_PUT(self):  # a large file
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        self.answer({})

    def do_POST(self):
        hub, body = self.server, self.body()
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer({"error": "Invalid credentials"}, 401)
        elif hub.refusal:
            self.answer({"error": "Refused"}, hub.refusal)
        elif self.path == "/api/repos/create":
            hub.created = json.loads(body)
            self.answer({"url": f"{hub.url}/spaces/{hub.created['organization']}/{hub.created['name']}"})
        elif "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith((".safetensors", ".mp4")) else "regular" for path in paths}
            self.answer({"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]})
        elif self.path.endswith("/objects/batch"):
            blobs = json.loads(body)["objects"]
            self.answer({"objects": [b | {"actions": {"upload": {"href": f"{hub.url}/{b['oid']}"}}} for b in blobs]})
        elif "/commit/" in self.path:
            for line in body.splitlines():
                self.apply(**json.loads(line))
            self.answer({"commitUrl": f"{hub.url}/spaces/ada/derain/commit/0", "commitOid": "0"})
        else:  # checking the README's front matter
            self.answer({})

    def apply(self, key, value):
        if key == "file":
            self.server.files[value["path"]] = base64.b64decode(value["content"])
        elif key == "lfsFile":
            self.server.files[value["path"]] = self.server.blobs[value["oid"]]
        elif key == "deletedFile":
            del self.server.files[value["path"]]

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def answer(self, content, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


@contextmanager
def mock_hub(files, refusal=None):
    """`refusal` is the status with which it refuses to create a Space."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.url, hub.files, hub.blobs, hub.created = f"http://127.0.0.1:{hub.server_port}", files, {}, None
        hub.refusal = refusal
        Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
