import gzip
import os
import random

import pytest
from google.protobuf import text_format

import opprof
from opprof.formats.export.chrome import as_chrome
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.export.pprof import as_pprof
from opprof.formats.snapshot import file, snapshot_pb2
from opprof.formats.snapshot.messages import from_message, to_message
from opprof.model.timeline import Missing
from opprof.model.warnings import Warn
from tests.support import builders
from tests.support.helpers import ROOT, calls


@pytest.fixture
def content(snapshot):
    with opprof.profile() as run, opprof.range("r"), opprof.op("a"), opprof.phase("compute"):
        pass
    run.result().save(snapshot)
    return snapshot.read_bytes()


def test_it_is_one_plain_message_with_magic_first_and_marker_last(content):
    lines = text_format.MessageToString(snapshot_pb2.Snapshot.FromString(content)).splitlines()
    assert (lines[0], lines[-1]) == ('magic: "opprof"', 'end_marker: "end"')
    assert content.startswith(b"\n\x06opprof") and content.endswith(b"end")


def test_a_cut_anywhere_is_noticed(content, snapshot):
    for length in {*range(1, 300), *range(len(content) - 300, len(content))}:
        snapshot.write_bytes(content[:length])
        with pytest.raises(opprof.OpprofError, match="truncated"):
            opprof.load(snapshot)


def test_damage_is_refused_or_harmless(content, snapshot):
    generator, refused = random.Random(0), 0
    for _ in range(500):
        damaged = bytearray(content)
        damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        snapshot.write_bytes(damaged)
        try:
            [(row.p99_ns, row.ave_ns) for row in opprof.load(snapshot).rows("thread")]
        except opprof.OpprofError:
            refused += 1
    assert refused


def test_a_newer_format_asks_for_an_upgrade(content, snapshot):
    message = snapshot_pb2.Snapshot.FromString(content)
    message.format_version += 1
    snapshot.write_bytes(message.SerializeToString())
    with pytest.raises(opprof.OpprofError, match="Upgrade"):
        opprof.load(snapshot)


def test_saving_follows_a_link_keeps_the_mode_and_leaves_nothing_else(content, snapshot, tmp_path):
    snapshot.chmod(0o600)
    (tmp_path / "latest").symlink_to(snapshot)
    builders.profile({"new": builders.totals([1])}).save(tmp_path / "latest")
    assert calls(opprof.load(snapshot)) == {"new": 1} and snapshot.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["latest", snapshot.name]


def test_what_is_not_a_file_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(opprof.OpprofError, match="not a file"):
        opprof.Profile().save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_snapshot_from_before_gpu_work_opens_whole():
    profile = opprof.load(ROOT / "tests" / "fixtures" / "cpu_only.opprof")
    assert calls(profile) == {
        "aten::linear": 3,
        "aten::relu": 3,
        "aten::ones": 1,
        "lookup": 1,
        "aten::uniform_": 2,
        "aten::empty": 2,
        "aten::detach": 2,
    }
    linear = profile.ops["aten::linear"]
    assert (linear.total_ns, linear.infershape_ns, linear.gpu_ns) == (5_423_947, 38_687, None)
    assert (profile.ranges["step"].total_ns, profile.exit_code, profile.gpu) == (6_242_211, 3, None)
    [process] = profile.processes
    assert (process.host, process.rank, process.frameworks) == ("node", 1, {"torch": "2.13.0+cpu"})
    assert (len(process.timeline.events), len(process.slices.ends_ns)) == (63, 19)


def test_gpu_work_counters_and_gaps_are_kept(snapshot):
    missing = (Missing(0, 5, "expired"), Missing(7, 9, "lost", 1))
    processes = (
        builders.gpu_process(missing=missing, threads=(41, -5)),
        builders.two_hosts().processes[1],
    )
    opprof.Profile(processes).save(snapshot)
    assert opprof.load(snapshot).processes == processes


def test_damage_to_gpu_work_is_refused_or_harmless(snapshot):
    opprof.Profile((builders.gpu_process(),)).save(snapshot)
    content, generator, refused = snapshot.read_bytes(), random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        snapshot.write_bytes(damaged)
        try:
            profile = opprof.load(snapshot)
        except opprof.OpprofError:
            refused += 1
        else:
            assert all(b"".join(export(profile)) for export in (as_chrome, as_perfetto, as_pprof))
    assert refused


def test_a_stored_snapshot_with_gpu_work_opens_whole():
    profile = opprof.load(ROOT / "tests" / "fixtures" / "gpu.opprof")
    assert (profile.gpu.total_ns, profile.gpu.streams, profile.gpu.unattributed_ns) == (
        40_000,
        3,
        1_000,
    )
    assert (profile.kernels[0].op.name, profile.kernels[0].ranges) == ("aten::linear", ("step",))
    [process] = profile.processes
    assert process.gpu.events[["launch_ns", "bytes", "source", "destination"]][3].tolist() == (
        71_000,
        90_000,
        0,
        1,
    )
    assert process.gpu.events["grid"][1].tolist() == [8, 4, 1]
    assert process.counters[0].values.tolist() == [40e3, 130e3]
    assert (process.device_names[1], process.thread_names[1]) == ("NVIDIA A100", "pt_autograd_0")
    assert process.timeline.missing == ((7, 9, "lost", 1),)


def test_a_huge_file_is_refused_without_being_read(snapshot):
    snapshot.write_bytes(file.OPENING)
    os.truncate(snapshot, 1 << 36)
    with pytest.raises(opprof.OpprofError, match="over 2 GiB"):
        opprof.load(snapshot)


def test_the_size_limit_holds_for_unpacking_and_for_saving(snapshot, monkeypatch):
    profile = opprof.load(ROOT / "tests" / "fixtures" / "cpu_only.opprof")
    monkeypatch.setattr(file, "MAX_BYTES", 1000)
    snapshot.write_bytes(gzip.compress(file.OPENING + bytes(1000)))
    with pytest.raises(opprof.OpprofError, match="over 2 GiB"):
        opprof.load(snapshot)
    snapshot.unlink()
    with pytest.raises(opprof.OpprofError, match="2 GiB at most"):
        profile.save(snapshot)


def test_warnings_keep_their_codes_and_older_ones_get_a_generic_code():
    unhooked = Warn.NOT_HOOKED.of(failure="torch is too old.", framework="torch")
    process = builders.process({}, warnings=(unhooked,))
    message = to_message(opprof.Profile((process,), run_warnings=(Warn.BACKLOG_FULL.of(),)))
    profile = from_message(message)
    assert [each.code for each in profile.coded_warnings] == ["backlog-full", "not-hooked"]
    assert profile.coded_warnings[1] == ("not-hooked", "torch is too old.", "torch")
    message.processes[0].ClearField("warning_codes")
    older = from_message(message)
    assert older.warnings == profile.warnings and older.coded_warnings[1].code == "unspecified"
