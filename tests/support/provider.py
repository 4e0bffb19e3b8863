"""A scripted model provider on loopback, for real HTTP clients, and as strict as real ones.

It speaks OpenAI's Chat Completions and Responses APIs, streamed or not.
"""

import json
import threading
import traceback
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


def call(name, id=None, **arguments):
    id = f"call_{uuid4().hex[:12]}" if id is None else id
    return {"id": id, "name": name, "arguments": json.dumps(arguments)}


@dataclass
class Message:
    role: str
    text: str = ""
    calls: list = field(default_factory=list)
    answers: str | None = None


@dataclass
class Request:
    model: str
    messages: list
    tools: list

    @property
    def text(self):
        return "\n".join(message.text for message in self.messages)


class Stall:
    """A step that holds its request until `release`, and then answers."""

    def __init__(self, answer="Done."):
        self.answer, self.reached, self._released = answer, threading.Event(), threading.Event()

    def release(self):
        self._released.set()

    def __call__(self, request):
        self.reached.set()
        self._released.wait(60)
        return self.answer


class Provider:
    """Answers each model's requests from its script, and with "Done." when that has run out.

    A step is text, a list of calls, an HTTP status, or a function from the request to one of these.
    """

    def __init__(self):
        self.scripts, self.requests, self.faults = {}, [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._server.handle_error = lambda *_: None  # A client that was stopped has hung up.
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps, model="lead"):
        self.scripts.setdefault(model, []).extend(steps)

    def sent(self, model="lead"):
        """The text of each request to this model."""
        return [request.text for request in self.requests if request.model == model]

    def answer(self, request):
        if fault := _fault(request.messages):
            self.faults.append(fault)
            return 400
        self.requests.append(request)
        script = self.scripts.get(request.model)
        step = script.pop(0) if script else "Done."
        try:
            return step(request) if callable(step) else step
        except Exception:
            self.faults.append(traceback.format_exc())
            return 500


def _fault(messages):
    awaited = Counter()
    for message in messages:
        if message.role == "tool":
            if not awaited[message.answers]:
                return f"the tool message for {message.answers!r:.40} answers no call"
            awaited[message.answers] -= 1
            continue
        if +awaited:
            break
        awaited = Counter(message.calls)
        if "" in awaited or len(awaited) < len(message.calls):
            return "the ids of a message's tool calls are empty or equal"
    if +awaited:
        return f"no tool message follows the calls {[id[:40] for id in +awaited]}"
    spoken = [message.role for message in messages if message.role not in ("system", "developer")]
    return "there is nothing to answer" if spoken[-1:] in ([], ["assistant"]) else None


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _from_chat(body):
    return [
        Message(
            m["role"],
            _text(m.get("content")),
            [call["id"] for call in m.get("tool_calls") or ()],
            m.get("tool_call_id"),
        )
        for m in body["messages"]
    ]


def _from_responses(body):
    messages = []
    for item in body["input"]:
        if item.get("type") == "function_call_output":
            messages.append(Message("tool", _text(item["output"]), answers=item["call_id"]))
        elif item.get("type") != "function_call":
            messages.append(Message(item.get("role", "user"), _text(item.get("content"))))
        elif messages and messages[-1].calls:
            messages[-1].calls.append(item["call_id"])
        else:
            messages.append(Message("assistant", calls=[item["call_id"]]))
    return messages


def _chat(model, text, calls):
    """The whole response, and its events."""
    calls = [
        {"index": n, "id": c["id"], "type": "function", "function": _function(c)}
        for n, c in enumerate(calls)
    ]
    ending = "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": 1_700_000_000, "model": model}
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}
    message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": ending}
    deltas = [{"content": piece} for piece in _pieces(text)] + [{"tool_calls": [c]} for c in calls]
    chunks = [{"index": 0, "delta": {"role": "assistant"} | delta} for delta in deltas]
    chunks.append({"index": 0, "delta": {}, "finish_reason": ending})
    events = [head | {"object": "chat.completion.chunk", "choices": [chunk]} for chunk in chunks]
    events[-1] |= usage
    return head | usage | {"object": "chat.completion", "choices": [choice]}, events


def _responses(model, text, calls):
    output = [
        {"type": "function_call", "id": f"fc_{uuid4().hex}", "call_id": c["id"], **_function(c)}
        for c in calls
    ]
    content, id = [{"type": "output_text", "text": text, "annotations": []}], f"msg_{uuid4().hex}"
    output = output or [{"type": "message", "id": id, "role": "assistant", "content": content}]
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    usage |= {"input_tokens_details": {"cached_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{uuid4().hex}", "object": "response", "created_at": 1_700_000_000}
    whole |= {"model": model, "status": "completed", "usage": usage}
    whole |= {"output": [item | {"status": "completed"} for item in output]}
    place = {"item_id": id, "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        *[{"type": "response.output_text.delta", "delta": p, **place} for p in _pieces(text)],
        *[
            {"type": "response.output_item.done", "output_index": n, "item": item}
            for n, item in enumerate(whole["output"])
        ],
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def _function(call):
    return {"name": call["name"], "arguments": call["arguments"]}


def _pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_chat = self.path.endswith("/chat/completions")
        tools = [tool.get("function", tool)["name"] for tool in body.get("tools") or ()]
        if self.path.endswith("/compact"):
            summary = {"type": "message", "role": "user", "content": "A summary."}
            return self._send(200, {"object": "response.compaction", "output": [summary]})
        request = Request(body["model"], (_from_chat if is_chat else _from_responses)(body), tools)
        answer = self.server.provider.answer(request)
        if isinstance(answer, int):
            return self._send(answer, {"error": {"message": f"scripted {answer}"}})
        text, calls = (answer, []) if isinstance(answer, str) else ("", answer)
        whole, events = (_chat if is_chat else _responses)(request.model, text, calls)
        if not body.get("stream"):
            return self._send(200, whole)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for data in [*map(json.dumps, events), "[DONE]"]:
            self.wfile.write(f"data: {data}\n\n".encode())
        return None

    def _send(self, status, payload):
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
