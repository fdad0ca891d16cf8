"""The HTTP server of `record --metrics`."""

from __future__ import annotations

import signal
import sys

from prometheus_client import CollectorRegistry, start_http_server

from opprof import log
from opprof.errors import OpprofError
from opprof.session.metrics.collector import JobCollector
from opprof.session.session import Session


class MetricsServer:
    """Serves until opprof exits."""

    def __init__(self, host: str, port: int) -> None:
        """Takes the port, so that a failure is known before the program starts."""
        self._registry = CollectorRegistry()
        # Signals are for the main thread, which passes them on. A new thread inherits the mask.
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            server, _ = start_http_server(port, host, self._registry)
        except (OSError, UnicodeError) as error:
            raise OpprofError(
                f"cannot serve metrics on {host} port {port}: {getattr(error, 'strerror', error)}. "
                "Give --metrics a free port, and if it has a host, an address of this machine."
            ) from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        # By default a broken connection prints a traceback, amid the program's own output.
        server.handle_error = _log_error  # type: ignore[method-assign]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"

    def serve(self, session: Session) -> None:
        self._registry.register(JobCollector(session.next_reading))


def _log_error(request: object, client_address: object) -> None:
    if error := sys.exc_info()[1]:
        log.exception(error)
