"""An OpenAI-compatible server on loopback that replies as it is told to."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


class FakeModel(ThreadingHTTPServer):
    """`reply(prompt)` gives the text of the reply, an HTTP status, or None to stay silent."""

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), Handler)
        self.reply, self.requests, self.closing = reply, [], Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Authorization"]
        self.server.requests.append(request | {"key": key})
        prompt = next(m["content"] for m in request["messages"] if m["role"] == "user")
        reply = self.server.reply(prompt)
        if reply is None:
            self.server.closing.wait()
        elif isinstance(reply, int):
            self.send(reply, {"error": {"message": f"Refused {key}"}})
        else:
            message = {"role": "assistant", "content": reply}
            if tools := request.get("tools"):
                function = {"name": tools[0]["function"]["name"], "arguments": reply}
                message |= {
                    "content": None,
                    "tool_calls": [{"id": "1", "type": "function", "function": function}],
                }
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            usage = {
                "prompt_tokens": len(prompt),
                "completion_tokens": len(reply),
                "total_tokens": len(prompt + reply),
            }
            about = {
                "id": "1",
                "object": "chat.completion",
                "created": 1,
                "model": f"{request['model']}-0127",
            }
            self.send(200, about | {"choices": [choice], "usage": usage})

    def send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
