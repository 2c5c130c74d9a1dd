"""The four wire formats. Each says which tools a request offers, and words a reply or a refusal.

`stream` yields the objects of a server-sent event stream, drawing on `pieces` as it goes. `whole` is the same reply
for a client that does not stream. `refusal` is (status, headers, body).
"""

import json
import time

from tests.real.script import LIMIT_SECONDS, OUTPUT_TOKENS, UNKNOWN_REFUSAL

STATUS = {"throttle": 429, "limit": 429, "server": 500, "key": 401, "overflow": 400, "model": 404, "unknown": 400}


def format_for(path):
    for part, wire in (("/messages", Anthropic), ("/responses", Responses), ("/chat/", Chat)):
        if part in path:
            return wire()
    return Gemini()


def _retry_seconds(step):
    return {"throttle": step.retry_seconds, "limit": LIMIT_SECONDS}.get(step.error)


def _retry_after(step):
    return {"retry-after": seconds} if (seconds := _retry_seconds(step)) else {}


def _status_and_message(step, message):
    return step.refusal or (STATUS[step.error], message)


def _reset_time():
    return int(time.time()) + LIMIT_SECONDS


class Chat:
    """OpenAI Chat Completions."""

    named_events = False

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools") or []]

    def refusal(self, step):
        kind, code, message = {
            "throttle": ("requests", "rate_limit_exceeded", f"Rate limit reached. Try again in {step.retry_seconds}s."),
            "limit": ("usage_limit_reached", None, "The usage limit has been reached"),
            "server": ("server_error", None, "Internal server error"),
            "key": ("invalid_request_error", "invalid_api_key", "Incorrect API key provided"),
            "overflow": (
                "invalid_request_error",
                "context_length_exceeded",
                "This model's maximum context length is 128000 tokens. "
                "However, your messages resulted in 250000 tokens.",
            ),
            "model": ("invalid_request_error", "model_not_found", "The model does not exist"),
            "unknown": ("invalid_request_error", None, UNKNOWN_REFUSAL),
        }[step.error]
        plan = {"plan_type": "plus", "resets_at": _reset_time()} if step.error == "limit" else {}
        status, message = _status_and_message(step, message)
        return status, _retry_after(step), {"error": {"type": kind, "code": code, "message": message, **plan}}

    def whole(self, request, text):
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return self._completion(request, choice) | {"object": "chat.completion", "usage": self._usage(request)}

    def stream(self, request, pieces, call):
        for piece in pieces:
            yield self._completion(request, {"delta": {"role": "assistant", "content": piece}})
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            made = {"index": 0, "id": f"call_{request.number}", "type": "function", "function": function}
            yield self._completion(request, {"delta": {"tool_calls": [made]}})
        reason = "length" if request.step.length else "tool_calls" if call else "stop"
        yield self._completion(request, {"delta": {}, "finish_reason": reason}) | {"usage": self._usage(request)}
        yield "[DONE]"

    def _completion(self, request, choice):
        about = {"id": f"chat_{request.number}", "created": int(request.time), "model": request.model}
        return {**about, "object": "chat.completion.chunk", "choices": [{"index": 0, "finish_reason": None, **choice}]}

    def _usage(self, request):
        total = request.input_tokens + OUTPUT_TOKENS
        return {"prompt_tokens": request.input_tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total}


class Responses:
    """OpenAI Responses."""

    named_events = True

    def tools(self, body):
        members = (member for tool in self._offered(body) for member in tool.get("tools", [tool]))
        return [member.get("name", member.get("type")) for member in members]

    def _offered(self, body):
        items = body["input"] if isinstance(body.get("input"), list) else []
        return [tool for holder in (body, *items) for tool in holder.get("tools") or []]

    def _namespace(self, body, name):
        holders = (tool for tool in self._offered(body) if any(it["name"] == name for it in tool.get("tools", [])))
        return next(({"namespace": holder["name"]} for holder in holders), {})

    def refusal(self, step):
        """None for an overflow, which this API reports inside the stream."""
        return None if step.error == "overflow" else Chat().refusal(step)

    def stream(self, request, pieces, call):
        response = {"id": f"resp_{request.number}", "model": request.model, "created_at": int(request.time)}
        yield {"type": "response.created", "response": response}
        if request.step.error:
            failure = {"status": "failed", **Chat().refusal(request.step)[2]}
            yield {"type": "response.failed", "response": response | failure}
            return
        if request.step.text:
            yield from self._message(f"msg_{request.number}", pieces)
        if call:
            name, arguments = call
            item = {"id": f"fc_{request.number}", "call_id": f"call_{request.number}", "name": name}
            item |= self._namespace(request.body, name)
            if isinstance(arguments, str):
                item |= {"type": "custom_tool_call", "input": arguments}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(arguments)}
            yield {"type": "response.output_item.done", "output_index": 1, "item": item}
        total = request.input_tokens + OUTPUT_TOKENS
        response["usage"] = {
            "input_tokens": request.input_tokens,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": total,
        }
        status = "incomplete" if request.step.length else "completed"
        details = {"incomplete_details": {"reason": "max_output_tokens"}} if request.step.length else {}
        yield {"type": f"response.{status}", "response": {**response, "status": status, **details}}

    def _message(self, name, pieces):
        item, said = {"type": "message", "id": name, "role": "assistant"}, []
        yield {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}}
        for piece in pieces:
            said.append(piece)
            place = {"item_id": name, "output_index": 0, "content_index": 0}
            yield {"type": "response.output_text.delta", **place, "delta": piece}
        content = [{"type": "output_text", "text": "".join(said)}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": {**item, "content": content}}


class Anthropic:
    """Anthropic Messages."""

    named_events = True

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools") or []]

    def refusal(self, step):
        kind, message = {
            "throttle": ("rate_limit_error", "Rate limit exceeded"),
            "limit": ("rate_limit_error", "Usage limit reached"),
            "server": ("api_error", "Internal server error"),
            "key": ("authentication_error", "invalid x-api-key"),
            "overflow": ("invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"),
            "model": ("not_found_error", "model: unknown"),
            "unknown": ("invalid_request_error", UNKNOWN_REFUSAL),
        }[step.error]
        headers = _retry_after(step)
        if step.error == "limit":
            quota = {"status": "rejected", "reset": _reset_time(), "representative-claim": "five_hour"}
            headers |= {f"anthropic-ratelimit-unified-{name}": value for name, value in quota.items()}
        status, message = _status_and_message(step, message)
        return status, headers, {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, request, text):
        return self._message(request, OUTPUT_TOKENS) | {
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
        }

    def stream(self, request, pieces, call):
        yield {"type": "message_start", "message": self._message(request, 1)}
        blocks = []
        if request.step.text:
            blocks.append(({"type": "text", "text": ""}, ({"type": "text_delta", "text": piece} for piece in pieces)))
        second = request.step.second_shell and ("Bash", {"command": request.step.second_shell})
        for name, arguments in filter(None, (call, second)):
            use = {"type": "tool_use", "id": f"toolu_{request.number}_{len(blocks)}", "name": name, "input": {}}
            blocks.append((use, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        reason = "max_tokens" if request.step.length else "tool_use" if call else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
        yield {"type": "message_stop"}

    def _message(self, request, output_tokens):
        about = {"id": f"msg_{request.number}", "type": "message", "role": "assistant", "model": request.model}
        usage = {"input_tokens": request.input_tokens, "output_tokens": output_tokens}
        return {**about, "content": [], "stop_reason": None, "usage": usage}


class Gemini:
    """Google's generateContent."""

    named_events = False

    def tools(self, body):
        return [
            function["name"] for tool in body.get("tools") or [] for function in tool.get("functionDeclarations", [])
        ]

    def refusal(self, step):
        status, message = {
            "throttle": ("RESOURCE_EXHAUSTED", "Rate limit exceeded"),
            "limit": ("RESOURCE_EXHAUSTED", "Quota exceeded"),
            "server": ("INTERNAL", "Internal server error"),
            "key": ("UNAUTHENTICATED", "API key not valid"),
            "overflow": (
                "INVALID_ARGUMENT",
                "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            ),
            "model": ("NOT_FOUND", "The model is not found"),
            "unknown": ("FAILED_PRECONDITION", UNKNOWN_REFUSAL),
        }[step.error]
        details = {"RetryInfo": {"retryDelay": f"{seconds}s"}} if (seconds := _retry_seconds(step)) else {}
        if step.error == "limit":
            details["QuotaFailure"] = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
        typed = [{"@type": f"type.googleapis.com/google.rpc.{name}", **fields} for name, fields in details.items()]
        code, message = _status_and_message(step, message)
        return code, {}, {"error": {"code": code, "message": message, "status": status, "details": typed}}

    def whole(self, request, text):
        return self._last(request, {"text": text}, "STOP")

    def stream(self, request, pieces, call):
        for piece in pieces:
            yield {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]}
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": ""}
        yield self._last(request, part, "MAX_TOKENS" if request.step.length else "STOP")

    def _last(self, request, part, reason):
        total = request.input_tokens + OUTPUT_TOKENS
        usage = {
            "promptTokenCount": request.input_tokens,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": total,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": reason}
        return {"candidates": [candidate], "usageMetadata": usage}
