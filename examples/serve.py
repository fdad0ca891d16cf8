"""A small HTTP server that continues prompts with distilgpt2. docs/serving.md uses it:

pip install torch transformers
opprof top -- python examples/serve.py
curl 'http://127.0.0.1:8000/?prompt=Hello'
"""

import argparse
import contextlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from transformers import AutoModelForCausalLM, AutoTokenizer

import opprof

MODEL = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL)


def complete(prompt: str) -> str:
    with opprof.range("request"):  # optional: it adds each request's latency to the report
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=16, pad_token_id=tokenizer.eos_token_id)
        return " ".join(tokenizer.decode(tokens[0]).split())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        prompt = parse_qs(urlsplit(self.path).query).get("prompt", ["Once upon a time"])[0]
        answer = complete(prompt)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{answer}\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve completions until Ctrl-C.")
    parser.add_argument("--port", type=int, default=8000)
    server = HTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
