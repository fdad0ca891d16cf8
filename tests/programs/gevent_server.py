"""The same service as fastapi_server.py, on greenlets."""

from gevent import monkey

monkey.patch_all()

import collections  # noqa: E402
import json  # noqa: E402

import gevent.pywsgi  # noqa: E402
import numpy as np  # noqa: E402

import opprof  # noqa: E402

calls, database = [], opprof.op("database")


class Remote:
    def __neg__(self):
        gevent.sleep(0.001)


def run_op(ufunc, argument=1, *, under):
    ufunc(argument)
    calls.append(f"numpy.{ufunc.__name__}/{under}")


@opprof.range("shard")
def shard():
    gevent.sleep(0.001)
    run_op(np.sqrt, under="shard")


def application(environment, start_response):
    path = environment["PATH_INFO"]
    with opprof.range(path):
        if path == "/embed":
            with database:
                gevent.sleep(0.002)
            calls.append("database//embed")
        elif path == "/rank":
            gevent.joinall([gevent.spawn(shard), gevent.spawn(shard)], raise_error=True)
        elif path == "/blocking":
            run_op(np.negative, Remote(), under=path)  # which switches in the middle of the op
        else:
            gevent.spawn(server.stop)
        run_op(np.exp, under=path)
    run_op(np.floor, under=None)
    start_response("200 OK", [])
    return [b""]


server = gevent.pywsgi.WSGIServer(("127.0.0.1", 0), application, log=None)
server.start()
print(server.server_port, flush=True)
with opprof.range("serving"):
    server.serve_forever()
print(json.dumps(collections.Counter(calls)))
