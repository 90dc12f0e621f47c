"""Calls a running station over HTTP."""

import json
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from station.links.standins import PATIENCE


class Client:
    def __init__(self, url, line=None, stop=None):
        self.url, self.line, self.stop = url, line, stop

    def connect(self):
        return HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE)

    def request(self, method, path, body=None, headers=None, **query):
        """Gives the status and the content."""
        if isinstance(body, dict):
            body, headers = (
                json.dumps(body),
                {"Content-Type": "application/json", **(headers or {})},
            )
        with closing(self.connect()) as connection:
            connection.request(method, f"{path}?{urlencode(query)}", body, headers or {})
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(content) if is_json else content

    def get(self, path, **query):
        return self.post(path, method="GET", **query)

    def post(self, path, body=None, method="POST", **query):
        status, content = self.request(method, path, body, **query)
        assert status == 200, content
        return content

    def inspect(self, image, **query):
        return self.post("/inspect", image, **query)

    def health(self):
        status, health = self.request("GET", "/health")
        assert status == (200 if health["ok"] else 503)
        return health

    def review(self, record, verdict, boxes=None, reviewer="reviewer 1", **more):
        body = {"reviewer": reviewer, "verdict": verdict, "boxes": boxes, **more}
        return self.request("POST", f"/records/{record['id']}/reviews", body)


@contextmanager
def launched(command):
    """A station in a process of its own."""
    with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))
            yield process, Client(found[0])
        finally:
            process.kill()
