"""Runs a torch model for each request, in this process or in a worker that then ends."""

import http.server
import multiprocessing

import torch

import opprof

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())


@opprof.op('odd "name"\nwith\\ 矩阵')
def predict():
    with torch.inference_mode():
        model(torch.ones(4, 64))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/worker":
            worker = multiprocessing.get_context("fork").Process(target=predict)
            worker.start()
            worker.join()
        elif self.path == "/":
            with opprof.step(), torch.inference_mode():
                model(torch.ones(4, 64))
        self.server.is_done = self.path == "/quit"
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
server.is_done = False
print(server.server_port, flush=True)
while not server.is_done:
    server.handle_request()
