"""The client's side of JSON-RPC, one message a line."""

import itertools
from typing import Any, ClassVar

from loopmode import __version__
from loopmode.agents.base import Launch, Output, Send
from loopmode.agents.framing import JsonLinesAdapter
from loopmode.agents.response_marks import ResponseMarks

CLIENT = {"name": "loop", "version": __version__}
METHOD_NOT_FOUND = -32601


class JsonRpcAdapter(JsonLinesAdapter):
    """An adapter for a JSON-RPC server. A request's id holds its method, so even a recorded answer can be read."""

    reports_each_response: ClassVar[bool] = False  # Its usage comes between the calls of one response and the next.

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._numbers = itertools.count(1)
        self._marks = ResponseMarks(by_usage=self.reports_each_response)

    def feed(self, data: bytes) -> list[Output]:
        return self._marks.add_to(super().feed(data))

    def on_result(self, method: str, result: Any) -> list[Output]:
        raise NotImplementedError

    def on_error(self, method: str, error: dict[str, Any]) -> list[Output]:
        raise NotImplementedError

    def on_notification(self, method: str, params: Any) -> list[Output]:
        raise NotImplementedError

    def on_request(self, number: object, method: str, params: Any) -> list[Output]:
        """Answer one of the agent's own requests. By default it is refused, so that the agent never waits."""
        refusal = {"code": METHOD_NOT_FOUND, "message": "Nobody is here to answer."}
        return [self.send({"jsonrpc": "2.0", "id": number, "error": refusal})]

    def respond(self, number: object, result: object) -> Send:
        return self.send({"jsonrpc": "2.0", "id": number, "result": result})

    def request(self, method: str, **params: object) -> Send:
        return self.send({"jsonrpc": "2.0", "id": f"{method}#{next(self._numbers)}", **_call(method, params)})

    def notify(self, method: str, **params: object) -> Send:
        return self.send({"jsonrpc": "2.0", **_call(method, params)})

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        match message:
            case {"method": str(method), "id": number}:
                return self.on_request(number, method, message.get("params"))
            case {"method": str(method)}:
                return self.on_notification(method, message.get("params"))
            case {"id": number, "error": dict(error)}:
                return self.on_error(str(number).partition("#")[0], error)
            case {"id": number, "result": result}:
                return self.on_result(str(number).partition("#")[0], result)
        return []


def _call(method: str, params: dict[str, object]) -> dict[str, object]:
    return {"method": method, "params": {name: value for name, value in params.items() if value is not None}}
