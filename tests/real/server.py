"""A scripted model on 127.0.0.1, for the real agents to talk to.

with ModelServer() as server:
    server.play(Step(shell="ls"), lambda request: Step("Done." if "README" in request.text else "Empty."))
    ...  # point an agent at server.url
    server.requests[0].body
"""

import contextlib
import gzip
import json
import re
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real.script import INPUT_TOKENS, Request, Step, tool_call
from tests.real.wire import format_for

STALL_SECONDS = 3600


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window = None  # Bytes. A larger request is refused as an overflow, and uses up no step.
        self.counts_tokens = False  # Replies report a token for every four bytes of the request.
        self.is_main = lambda request: bool(request.tools)
        self.side = Step("A side reply.")  # The answer to any request that is not main. It may be a function too.
        self.received = []
        self._steps = [Step("Done.")]
        self._lock = threading.Lock()

    def play(self, *steps):
        """Each main request takes the next step, or calls it if it is a function. The last one lasts for ever."""
        with self._lock:
            self._steps = list(steps)

    @property
    def requests(self):
        """The main requests so far."""
        return [request for request in self.received if request.main]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def receive(self, **fields):
        with self._lock:
            request = Request(number=len(self.received), main=False, **fields)
            request.main = self.is_main(request)
            self.received.append(request)
            if self.window and request.size > self.window:
                step = Step(error="overflow")
            elif request.main:
                step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
            else:
                step = self.side
        request.step = step(request) if callable(step) else step
        request.input_tokens = request.size // 4 if self.counts_tokens else request.step.input_tokens
        return request


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Agents are killed with their connections open.
            super().handle()

    def do_GET(self):
        self._begin(404, {"content-length": 0})

    do_HEAD = do_GET

    def do_POST(self):
        arrived = time.time()
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        raw = gzip.decompress(raw) if self.headers.get("content-encoding") == "gzip" else raw
        if re.search("count_?tokens", self.path, re.IGNORECASE):
            self._send_json(200, {}, {"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
            return
        body, wire = json.loads(raw), format_for(self.path)
        model = body.get("model") or self.path.rpartition("/")[2].partition(":")[0]
        request = self.server.receive(time=arrived, model=model, body=body, size=len(raw), tools=wire.tools(body))
        try:
            self._answer(request, wire)
            request.finished = time.time()
        except ConnectionError:
            request.closed = time.time()
            raise

    def _answer(self, request, wire):
        step = request.step
        self._wait(step.delay)
        if step.error and (refusal := wire.refusal(step)):
            request.bytes_sent = self._send_json(*refusal)
        elif not request.body.get("stream") and "streamGenerate" not in self.path:
            request.characters_sent = len(step.text)
            request.bytes_sent = self._send_json(200, {}, wire.whole(request, step.text))
        else:
            self._begin(200, {"content-type": "text/event-stream", "connection": "close", **step.headers})
            for event in wire.stream(request, self._pieces(request), tool_call(step, request.tools)):
                name = f"event: {event['type']}\n" if wire.named_events else ""
                data = event if isinstance(event, str) else json.dumps(event)
                request.bytes_sent += self.wfile.write(f"{name}data: {data}\n\n".encode())

    def _pieces(self, request):
        step = request.step
        pieces = re.findall(r"\s*(?:\S+\s*){1,3}", step.text)
        for _ in range(step.repeat):
            for piece in pieces:
                yield piece
                request.characters_sent += len(piece)
                self._wait(step.pace)
        if step.stall:
            self._wait(STALL_SECONDS)

    def _wait(self, seconds):
        """Sleep, but notice at once when the client hangs up. It has nothing else to send in mid-reply."""
        if select.select([self.connection], [], [], seconds)[0]:
            raise ConnectionAbortedError

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_json(self, status, headers, body):
        data = json.dumps(body).encode()
        self._begin(status, {"content-type": "application/json", "content-length": len(data), **headers})
        return self.wfile.write(data)
