"""Source code of programs for measuring how much the profiled process grows."""

# Fills every thread slot, ring, stack level, row and name, and the rows by line and by shape.
EVERY_TABLE_FULL = """
import threading, opprof
def nest(depth):
    with opprof.op("deep"):
        depth and nest(depth - 1)
def work(number):
    for index in range(70_000 if number < 9 else 300):
        with opprof.op(f"{index % 9000:0130}"):
            pass
    nest(130)
    ready.release()
    done.wait()
for index in range(9000):
    code = "with opprof.op(f'{index % 3000:0130}'): opprof.shapes([index] * 12)"
    exec(compile(code, f"<{index:060}>", "exec"))
ready, done = threading.Semaphore(0), threading.Event()
for number in range(520):
    threading.Thread(target=work, args=(number,), daemon=True).start()
    ready.acquire()
"""

PRINT_RESIDENT_KB = """
print(next(line for line in open("/proc/self/status") if line.startswith("VmRSS")).split()[1])
"""
