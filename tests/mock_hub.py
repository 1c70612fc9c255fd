"""As much of the Hub's HTTP interface as pushing and pulling a model needs, on loopback."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN, OWNER = "hf_mock", "conservator"


class Repo:
    def __init__(self, private):
        self.private, self.commits, self.branches = private, {}, {}
        self.commit("main", {})

    def commit(self, branch, files):
        oid = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[oid] = {**self.commits.get(self.branches.get(branch), {}), **files}
        self.branches[branch] = oid
        return oid

    def get_files(self, revision="main"):
        return self.commits[self.branches.get(revision, revision)]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content_Length": len(data)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_error_code(self, status, code):
        self.reply({"error": code}, status, X_Error_Code=code)

    def handle_request(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        hub.requests.append((self.command, path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":
            return self.reply({"errors": [], "warnings": []})
        if self.command in ("POST", "PUT") and not known and not path.startswith("/lfs/"):
            return self.reply({"error": "Invalid credentials"}, 401)
        if path.startswith("/lfs/"):
            hub.blobs[path[5:]] = body
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked.get('organization') or OWNER}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            private = asked.get("private", asked.get("visibility") == "private")
            hub.repos.setdefault(name, Repo(private))
            return self.reply({"url": f"{hub.url}/{name}"}, status)
        found = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/(\w+)/([^/]+)/?(.*))?", path
        )
        name, verb, revision, file = found.groups() if found else [None] * 4
        repo = hub.repos.get(name)
        if repo is None or (repo.private and not known):
            return self.send_error_code(401, "RepoNotFound")
        return self.handle_repo(name, repo, verb, revision, file, body)

    def handle_repo(self, name, repo, verb, revision, file, body):
        hub = self.server
        if verb == "info":
            objects = json.loads(body)["objects"]
            slots = [
                {**each, "actions": {"upload": {"href": f"{hub.url}/lfs/{each['oid']}"}}}
                for each in objects
            ]
            return self.reply({"transfer": "basic", "objects": slots})
        if verb == "branch":
            repo.branches.setdefault(revision, repo.branches["main"])
            return self.reply({})
        oid = repo.branches.get(revision or "main", revision)
        if oid not in repo.commits:
            return self.send_error_code(404, "RevisionNotFound")
        if verb == "preupload":
            modes = [
                {
                    "path": each["path"],
                    "uploadMode": "lfs" if each["path"].endswith("tensors") else "regular",
                    "shouldIgnore": False,
                }
                for each in json.loads(body)["files"]
            ]
            return self.reply({"files": modes})
        if verb == "commit":
            values = [json.loads(line)["value"] for line in body.splitlines()][1:]
            files = {
                v["path"]: hub.blobs[v["oid"]] if "oid" in v else base64.b64decode(v["content"])
                for v in values
            }
            oid = repo.commit(revision, files)
            return self.reply({"commitOid": oid, "commitUrl": f"{hub.url}/{name}/commit/{oid}"})
        if verb != "resolve":
            return self.reply({"id": name, "private": repo.private, "sha": oid})
        if file not in repo.commits[oid]:
            return self.send_error_code(404, "EntryNotFound")
        data = repo.commits[oid][file]
        return self.reply(data, ETag=f'"{hashlib.sha256(data).hexdigest()}"', X_Repo_Commit=oid)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.requests = {}, {}, []

    def get_environment(self, home):
        """What a new process needs to use this Hub and nothing else."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
