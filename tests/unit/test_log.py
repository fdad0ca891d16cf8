"""OPPROF_LOG."""

import stat

import pytest

from opprof import OpprofError, log


def test_suppressed_exceptions_are_logged_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("OPPROF_LOG", str(path := tmp_path / "log"))
    monkeypatch.setattr(log._logger, "handlers", [])
    log.start()
    for _ in range(30):
        with log.suppress(ValueError):
            int("train.py --token hunter2 https://me:swordfish@host/x")
    log._logger.handlers[0].close()
    text = path.read_text()
    assert text.count("ValueError: invalid literal") == 10 and "train.py --token ***" in text
    assert "hunter2" not in text and "swordfish" not in text
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_log_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("OPPROF_LOG", str(tmp_path))
    with pytest.raises(OpprofError, match="cannot write the log"):
        log.start()
