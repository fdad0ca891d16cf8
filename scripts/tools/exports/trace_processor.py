"""SQL on a trace, by Perfetto's trace processor."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from perfetto import trace_processor
from perfetto.common.query_result_iterator import QueryResultIterator

_PIECE = 1 << 22


def query(engine: Path, trace: Path, queries: Sequence[str]) -> list[list[tuple[Any, ...]]]:
    """Returns the rows of each query."""
    descriptors = Path(trace_processor.__file__).with_name("trace_processor.descriptor")
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file
    stream: Any = message_factory.GetMessages(files)["perfetto.protos.TraceProcessorRpcStream"]
    requests, content = stream(), trace.read_bytes()
    for first in range(0, len(content), _PIECE):
        requests.msg.add(
            request="TPM_APPEND_TRACE_DATA", append_trace_data=content[first : first + _PIECE]
        )
    requests.msg.add(request="TPM_FINALIZE_TRACE_DATA")
    for sql in queries:
        requests.msg.add(request="TPM_QUERY_STREAMING", query_args={"sql_query": sql})
    for number, request in enumerate(requests.msg):
        request.seq = number
    command = ["node", str(Path(__file__).with_name("engine.js")), str(engine)]
    node = subprocess.run(command, input=requests.SerializeToString(), capture_output=True)
    if node.returncode:
        raise RuntimeError(node.stderr.decode()[-2000:])

    results: list[list[tuple[Any, ...]]] = []
    columns, batches = [], []
    for reply in stream.FromString(node.stdout).msg:
        if error := reply.fatal_error or reply.append_result.error or reply.query_result.error:
            raise RuntimeError(error)
        columns += reply.query_result.column_names
        batches += reply.query_result.batch
        if batches and batches[-1].is_last_batch:
            rows = QueryResultIterator(columns, batches)
            results.append([tuple(getattr(row, name) for name in columns) for row in rows])
            columns, batches = [], []
    return results
