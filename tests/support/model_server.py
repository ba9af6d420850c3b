"""A scripted language model on loopback, speaking OpenAI's chat completions and Anthropic's messages."""

import json
from dataclasses import dataclass
from itertools import count

from tests.support.http_server import HttpServer, Reply

KEY = "sk-known-to-the-tests"


@dataclass
class Call:
    """An answer that calls a tool."""

    name: str
    arguments: object


def call(name, /, **arguments):
    return Call(name, arguments)


class ModelServer(HttpServer):
    """Gives the answers queued with `say`, then `default`.

    An answer is text, a dict (sent as JSON text), a `Call` or a list of them, a `Reply` (such as an HTTP error), or a
    function from the request's body to one of those, which may block.
    """

    def __init__(self):
        super().__init__()
        self.answers = []
        self.default = Reply(400, {"error": {"message": "The script has no answer left."}})
        self.setting = {"name": "scripted", "base_url": f"{self.url}/v1", "api_key": KEY}
        self.ids = count()

    def say(self, *answers):
        self.answers += answers

    @property
    def bodies(self):
        return [request.json for request in self.requests]

    def answer(self, request):
        answer = self.answers.pop(0) if self.answers else self.default
        answer = answer(request.json) if callable(answer) else answer
        if isinstance(answer, Reply):
            return answer
        calls = [answer] if isinstance(answer, Call) else answer if isinstance(answer, list) else []
        text = None if calls else answer if isinstance(answer, str) else json.dumps(answer)
        shape = self.completion if request.path.endswith("/chat/completions") else self.message
        body = shape(text, {f"call_{next(self.ids)}": each for each in calls})
        return Reply(200, {"id": "answer", "model": "scripted", **body}, {"Content-Type": "application/json"})

    def completion(self, text, calls):
        tool_calls = [
            {"id": id, "type": "function", "function": {"name": each.name, "arguments": json.dumps(each.arguments)}}
            for id, each in calls.items()
        ]
        message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
        return {
            "object": "chat.completion",
            "created": 1,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }

    def message(self, text, calls):
        uses = [
            {"type": "tool_use", "id": id, "name": each.name, "input": each.arguments} for id, each in calls.items()
        ]
        return {
            "type": "message",
            "role": "assistant",
            "content": uses or [{"type": "text", "text": text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
