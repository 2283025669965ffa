"""A client of an agent's HTTP API, which holds every reply to the agent's own OpenAPI document."""

import http.client
import json
import re
import socket
from collections import namedtuple
from urllib.parse import urlsplit

import jsonschema

from .waiting import PATIENCE_S

Reply = namedtuple("Reply", "status headers body")


class Rest:
    """For an agent with --http. `tls` is an SSL context."""

    def __init__(self, agent, tls=None):
        self.agent = agent
        self.tls = tls
        self.url = urlsplit(agent.json("status")["http"])
        self.token = agent.shoal("token").stdout.strip()
        self.document = json.load(self.open("GET", "/openapi.json"))
        self.succeeded = set()  # of the document's operations, as (method, path)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.url.port), PATIENCE_S)

    def head(self, line, *headers):
        """The bytes that begin a request, for tests that write to a socket themselves."""
        lines = [f"{line} HTTP/1.1", "Host: test", f"Authorization: Bearer {self.token}", *headers]
        return "\r\n".join([*lines, "", ""]).encode()

    def open(self, method, path, body=None, token=None, headers=None):
        """Returns the response unread. An empty token sends none."""
        place = {"host": "127.0.0.1", "port": self.url.port, "timeout": PATIENCE_S}
        connection = (http.client.HTTPSConnection(**place, context=self.tls) if self.tls
                      else http.client.HTTPConnection(**place))
        token = self.token if token is None else token
        credentials = {"Authorization": f"Bearer {token}"} if token else {}
        if isinstance(body, (dict, list)):
            body = json.dumps(body)
        connection.request(method, path, body,
                           {"Connection": "close", **credentials, **(headers or {})})
        return connection.getresponse()

    def ask(self, method, path, body=None, status=200, **options):
        """Checks the status unless that is None, and parses a body that is JSON."""
        __tracebackhide__ = True
        with self.open(method, path, body, **options) as response:
            reply = Reply(response.status, response.headers, response.read())
        assert status in (None, reply.status), f"{method} {path}: {reply.status} {reply.body[:999]}"
        if reply.headers.get_content_type() == "application/json":
            reply = reply._replace(body=json.loads(reply.body))
        self._check(method.lower(), urlsplit(path).path, reply)
        return reply

    def get(self, path, **options):
        return self.ask("GET", path, **options).body

    def submit(self, jobs, **options):
        return self.ask("POST", "/v1/jobs", jobs, **options).body["ids"]

    def refusal(self, status, method, path, body=None, **options):
        """Returns the error's text."""
        __tracebackhide__ = True
        error = self.ask(method, path, body, status, **options).body
        assert error["status"] == status
        return error["error"]

    def pages(self, path):
        while path:
            reply = self.ask("GET", path)
            yield reply
            link = reply.headers["Link"]
            path = link and re.fullmatch(r'<(/[^<> ]*)>; rel="next"', link)[1]

    def operations(self):
        return {(method, path) for path, item in self.document["paths"].items()
                for method in item if method != "parameters"}

    def _check(self, method, path, reply):
        templates = [template for known, template in self.operations() if known == method
                     and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path)]
        if not templates:
            return
        described = self.document["paths"][templates[0]][method]["responses"][str(reply.status)]
        if "$ref" in described:
            described = self.document["components"]["responses"][described["$ref"].split("/")[-1]]
        schema = described["content"][reply.headers.get_content_type()]["schema"]
        if not isinstance(reply.body, bytes):
            whole = {**schema, "components": self.document["components"]}
            sample = reply.body
            if isinstance(sample, list):
                sample = sample[:20]
            elif isinstance(sample.get("tasks"), list):
                sample = {**sample, "tasks": sample["tasks"][:20]}
            jsonschema.Draft202012Validator(whole).validate(sample)
        if reply.status == 200:
            self.succeeded.add((method, templates[0]))
