"""Whether a process is running, stopped or gone."""

from __future__ import annotations

import os

import psutil


def find_process(pid: int) -> psutil.Process | None:
    """Returns a handle that stays with this process, even if its pid is reused."""
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def is_alive(process: psutil.Process | None) -> bool:
    try:
        return bool(process and process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def session_id(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None
