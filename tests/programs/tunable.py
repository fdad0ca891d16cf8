"""A loop of sleeping marks that variables steer. `OPTION…` adds to what it does."""

import os
import signal
import subprocess
import sys
import time

import opprof

options = sys.argv[1:]
pause = os.environ.get("PAUSE_MS", "30")
if log := os.environ.get("RUN_LOG"):
    with open(log, "a") as file:
        print(pause, file=file)
print("the program's own output")
if pause == "crash":
    os.kill(os.getpid(), signal.SIGKILL)
pause_s = float(pause) / 1000

if "daemon" in options:
    # It leaves the program's session and its parent, and ignores a polite request to end.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    script = f"sleep 300 & echo $! {os.getpid()} >> $PID_LOG"
    subprocess.run(["sh", "-c", script], start_new_session=True, check=True)

for _ in range(10**9 if "endless" in options else 8):
    with opprof.op("work"):
        time.sleep(0.001)
    time.sleep(pause_s)
