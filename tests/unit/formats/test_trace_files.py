"""The ways in which a trace is written, cut off or mistaken for something else."""

import gzip
import json
import os
import re
import threading
import zlib

import pytest

import opprof
from opprof.analysis import profile as profile_module
from opprof.formats.traces import json_stream
from opprof.formats.traces.json_stream import CutOff, JsonStream
from tests.support import builders, traces
from tests.support.helpers import calls
from tests.support.traces import op, step

DOCUMENT = traces.document(step(), distributedInfo={"rank": 2}, baseTimeNanoseconds=10**18)
TEXT = json.dumps(DOCUMENT, ensure_ascii=False)
PRETTY = json.dumps(DOCUMENT, indent="\t")


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return opprof.load(tmp_path / "trace")

    return load


def reversed_keys(pairs):
    return dict(reversed(pairs))


SPELLINGS = {
    "bom": "\ufeff" + TEXT,
    "utf-16": TEXT.encode("utf-16"),
    "pretty": PRETTY,
    "crlf": PRETTY.replace("\n", "\r\n") + "\r\n",
    "minified": json.dumps(DOCUMENT, separators=(",", ":")),
    "key order": json.dumps(json.loads(TEXT, object_pairs_hook=reversed_keys)),
    "gzip": gzip.compress(TEXT.encode()),
    "two gzip members": gzip.compress(TEXT.encode()[:99]) + gzip.compress(TEXT.encode()[99:]),
    "numbers as text": json.dumps(json.loads(TEXT, parse_int=str, parse_float=str)),
    "whole numbers with a point": re.sub(r"(?<=[ \[])(\d+)(?=[,\]}])", r"\1.0", TEXT),
    "exponent": TEXT.replace("20.5", "2.05E1"),
    "infinite bandwidth": TEXT.replace('"bytes"', '"GB/s": Infinity, "bytes"'),
    "trailing comma": TEXT.replace("}]}", "},]}"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_changes_nothing(load, spelling):
    assert load(SPELLINGS[spelling]) == load(TEXT)


def test_a_bare_array(load):
    bare, whole = load(json.dumps(step())), load(TEXT)
    assert (bare.ops, bare.kernels, bare.warnings) == (whole.ops, whole.kernels, ())


def test_bad_bytes_in_a_name_are_spelled_out(load):
    profile = load(TEXT.encode().replace(b"aten::to", b"aten::\xff\t\\ud800"))
    assert profile.ops["aten::\\xff\t\\ud800"].totals == load(TEXT).ops["aten::to"].totals


def test_a_piece_may_end_anywhere(monkeypatch):
    monkeypatch.setattr(json_stream, "_READ_AHEAD", 1)
    text = '{"n": -12345.5e1, "a": [{"t": true}, {"s": "\\ud83d\\ude00\\n"}, {}, 77, null]}'
    for cut in range(len(text)):
        stream = JsonStream(iter([text[:cut], text[cut:]]))
        found = {
            key: list(stream.items()) if key == "a" else stream.value()
            for key in stream.member_names()
        }
        assert found == json.loads(text)
        with pytest.raises(CutOff):
            JsonStream(iter([text[:cut]])).value()


def test_a_trace_cut_anywhere_opens_as_far_as_it_goes(load):
    content = TEXT.encode()
    ends = [n + 2 for n in range(content.index(b"["), len(content)) if content[n : n + 2] == b"}}"]
    for length in [*range(1, len(content), 11), len(content) - 1]:
        whole_events = sum(end <= length for end in ends)
        if not whole_events:
            with pytest.raises(opprof.OpprofError, match="truncated"):
                load(content[:length])
            continue
        profile = load(content[:length] + b"\0" * 40 * (length % 2))
        assert profile.processes[0].event_count == whole_events - (whole_events > 4)  # the addmm
        assert "cut off" in profile.warnings[0]


def test_a_cut_off_gzip_gives_all_that_it_has(load):
    packed = gzip.compress(json.dumps([op("a", n, 1) for n in range(2000)]).encode())[:3000]
    whole_events = zlib.decompressobj(31).decompress(packed).count(b"}}")
    profile = load(packed)
    assert calls(profile) == {"a": whole_events} and "cut off" in profile.warnings[0]


REFUSED = {
    "settings": (
        '{"model": "gpt"}',
        'not an opprof snapshot or a trace that it reads.*"traceEvents"',
    ),
    "numbers": ("[1, 2]", "something other than events"),
    "string": ('"trace"', "not a JSON object or array"),
    "binary": (bytes(range(128, 256)), "not a JSON object or array"),
    "json lines": ('{"a": 1}\n{"a": 2}', "more text follows"),
    "another tracer": (
        '{"traceEvents": [{"ph": "X", "cat": "mine"}]}',
        "none of its events is an op",
    ),
    "deep array": ("[" * 100_000, "nested too deeply"),
    "deep object": ('{"a":' * 100_000, "nested too deeply"),
    "huge number": ('{"a": 1e' + "9" * 30 + "}", "too large"),
    "many keys": ("{" + '"a": 1,' * 20_000 + "never read", '"traceEvents"'),
    "damaged": (PRETTY.replace('"aten::linear"', "aten::linear"), r"damaged.*line 4\d"),
    "two traces": (TEXT + TEXT, "damaged: more text follows"),
    "wrong checksum": (gzip.compress(TEXT.encode())[:-8] + bytes(8), "damaged: CRC"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_other_content_gets_a_message(load, kind):
    content, message = REFUSED[kind]
    with pytest.raises(opprof.OpprofError, match=message):
        load(content)


def test_an_endless_value_is_refused_without_reading_on():
    def pieces():
        yield '{"data": "'
        while True:
            yield "x" * 10**6

    with pytest.raises(json_stream.Malformed, match="one value has over"):
        JsonStream(pieces()).value()


def test_a_trace_of_nothing_says_so(load):
    profile = load(json.dumps(traces.document([])))
    assert not profile.processes and "no ops" in profile.warnings[0]


def test_a_pipe(tmp_path, load):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=(SPELLINGS["gzip"],))
    writer.start()
    assert opprof.load(pipe) == load(TEXT)
    writer.join()


def test_a_folder_of_ranks_with_a_snapshot_and_other_files(tmp_path):
    for rank in (10, 2):
        traces.write(tmp_path / f"rank{rank}.json", step(), distributedInfo={"rank": rank})
    builders.profile({"a": builders.totals([1])}).save(tmp_path / "snapshot.json")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "checkpoints").mkdir()
    profile = opprof.load(tmp_path)
    assert [each.rank for each in profile.processes] == [2, 10, None]
    assert calls(profile) == {"aten::linear": 2, "aten::to": 2, "a": 1} and profile.gpu.streams == 4
    assert profile.ops["a"].gpu_ns is None
    assert profile.warnings == ("Passed over what is neither a snapshot nor a trace: config.json.",)
    with pytest.raises(opprof.OpprofError, match="outermost ops only"):
        opprof.load(tmp_path, nested=True)


def test_steps_of_one_process_add_up_and_a_copy_counts_once(tmp_path):
    starts = {"first": 1000, "copy": 1000, "second": 5000}
    profile = opprof.load(*(traces.write(tmp_path / name, step(at)) for name, at in starts.items()))
    assert (profile.ops["aten::to"].calls, profile.gpu.streams) == (2, 2)
    assert profile.duration_ns == 200_000


def test_hosts_are_aligned_by_wall_clock(tmp_path):
    first = traces.write(tmp_path / "a", step(9000), host_name="a", baseTimeNanoseconds=10**18)
    second = traces.write(
        tmp_path / "b", step(50), host_name="b", baseTimeNanoseconds=10**18 + 9 * 10**6
    )
    assert opprof.load(first, second).duration_ns == 150_000


def test_past_the_cap_old_events_go_and_totals_stay(tmp_path, monkeypatch):
    path = traces.write(tmp_path / "trace", step(1000) + step(2000) + step(3000))
    whole = opprof.load(path)
    monkeypatch.setattr(profile_module, "MAX_OPENED_EVENTS", 9)
    capped = opprof.load(path)
    assert (capped.ops, capped.gpu) == (whole.ops, whole.gpu)
    [process] = capped.processes
    assert process.event_count == 9
    assert process.timeline.missing == ((1_000_000, 2_100_000, "expired", None),)


@pytest.mark.parametrize("name", ['q"uote', '"', 'say "a", "b"', 'f(x="1")', 'a", b', 'a", "b'])
@pytest.mark.parametrize("after", ["\n", "\r\n", " "])
def test_quotes_that_the_profiler_left_bare_stay_in_the_name(load, monkeypatch, name, after):
    event = f'{{"ph": "X", "cat": "cpu_op", "name": "{name}",{after}"pid": 1, "ts": 1, "dur": 1\n}}'
    text = f"[{event}, {event}]"
    assert calls(load(text)) == {name: 2}
    monkeypatch.setattr(json_stream, "_READ_AHEAD", 1)
    for cut in range(len(text)):
        events = JsonStream(iter([text[:cut], text[cut:]])).items()
        assert [each["name"] for each in events] == [name] * 2


def test_only_a_cut_among_the_events_leaves_gpu_work_in_doubt(load, tmp_path):
    assert not load(TEXT[:-1]).processes[0].gpu_is_partial
    load(TEXT[:-30]).save(tmp_path / "cut.opprof")
    assert opprof.load(tmp_path / "cut.opprof").processes[0].gpu_is_partial
