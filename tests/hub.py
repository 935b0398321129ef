"""A Hugging Face Hub on loopback, as far as the client needs one to download, create and commit."""

import base64
import contextlib
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

from tests.helpers import loopback


@dataclass
class Hub:
    repos: dict = field(default_factory=dict)  # name → file → bytes
    private: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)
    url: str = ""

    def add(self, name, folder):
        self.repos[name] = {file.name: file.read_bytes() for file in folder.iterdir()}

    def commit(self, name):
        return hashlib.sha1(repr(self.repos[name]).encode()).hexdigest()

    def respond(self, handler):
        path = unquote(urlsplit(handler.path).path)
        self.asked.append(path)
        status, answer, headers = self._answer(path, handler.rfile.read(int(handler.headers["Content-Length"] or 0)))
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        handler.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            handler.send_header(name, str(value))
        handler.end_headers()
        if handler.command != "HEAD":
            handler.wfile.write(body)

    def _answer(self, path, body):
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?[^/]*/?(.*)", path)
        if not found or found[1] not in self.repos:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        name, action, file = found.groups()
        files, headers = self.repos[name], {"X-Repo-Commit": self.commit(name)}
        if action == "resolve":
            if file not in files:
                return 404, {}, headers | {"X-Error-Code": "EntryNotFound"}
            return 200, files[file], headers | {"ETag": f'"{_etag(file, files[file])}"'}
        if action == "tree":
            return 200, [{"type": "file", "path": f, "size": len(b), "oid": _oid(b)} for f, b in files.items()], headers
        if action == "preupload":
            modes = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return 200, {"files": modes}, {}
        if action == "commit":
            lines = [json.loads(line) for line in body.splitlines()]
            for deleted in (line["value"]["path"] for line in lines if line["key"] == "deletedFile"):
                del files[deleted]
            sent = [line["value"] for line in lines if line["key"] == "file"]
            files |= {file["path"]: base64.b64decode(file["content"]) for file in sent}
            return (
                200,
                {"commitOid": self.commit(name), "commitUrl": f"{self.url}/{name}/commit/{self.commit(name)}"},
                {},
            )
        siblings = [{"rfilename": file} for file in files]
        return 200, {"id": name, "sha": self.commit(name), "private": self.private.get(name), "siblings": siblings}, {}

    def _create(self, wish):
        name = f"{wish['organization']}/{wish['name']}"
        status = 409 if name in self.repos else 200
        self.repos.setdefault(name, {".gitattributes": b"*.safetensors filter=lfs"})
        self.private.setdefault(name, wish.get("private") or wish.get("visibility") == "private")
        return status, {"url": f"{self.url}/{name}"}, {}


def _etag(name, content):
    """The Hub stores weights apart from git, under their SHA-256."""
    return hashlib.sha256(content).hexdigest() if name.endswith(".safetensors") else _oid(content)


def _oid(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@contextlib.contextmanager
def pretend_hub(monkeypatch, cache):
    hub = Hub()
    with loopback(lambda handler: hub.respond(handler)) as hub.url:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_TOKEN", "hf_pretend")
        yield hub
