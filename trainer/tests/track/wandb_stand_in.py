"""As much of Weights & Biases' service as its client needs to start, log to and resume a run."""

import gzip
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(list)  # the rows of each id, as they arrived
        self.up = threading.Event()  # while it is clear, requests hang and are lost
        self.up.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """Clients are killed in the middle of requests."""

    def answer(self, path, request):
        if path.endswith("/file_stream"):
            lines = request.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            self.runs[path.split("/")[-2]].extend(map(json.loads, lines))
            return {}
        query, name = request.get("query", ""), (request.get("variables") or {}).get("name")
        project = {"name": "p", "entity": {"name": "team"}}
        if "RunResumeStatus" in query:
            return {"data": {"model": {**project, "bucket": self.status(name)}}}
        if "UpsertBucket" in query:
            return {"data": {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}}
        if "CreateRunFiles" in query:
            files = [
                {"name": file, "uploadUrl": f"{self.url}/upload"} for file in request["variables"]["files"]
            ]
            return {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}}
        return {"data": {"viewer": {"id": "1", "entity": "team", "username": "someone"}}}

    def status(self, name):
        rows = self.runs.get(name)
        if not rows:
            return None
        return {
            "name": name,
            "historyLineCount": len(rows),
            "eventsLineCount": 0,
            "logLineCount": 0,
            "historyTail": json.dumps([json.dumps(rows[-1])]),
            "eventsTail": "[]",
            "summaryMetrics": "{}",
            "config": "{}",
            "wandbConfig": '{"t": 1}',
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if not self.server.up.is_set():
            self.server.up.wait()
            return
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        request = {} if self.command == "PUT" else json.loads(body)
        reply = json.dumps(self.server.answer(self.path, request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
