"""`examples/no_heap`, from JAX to a C program. `make test-front-ends` runs those that need JAX."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = ("cc", "nm", "mlir-opt-22", "mlir-translate-22", "opt-22", "llc-22")
pytestmark = pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason="needs C and LLVM 22")

EXAMPLE = Path(__file__).parents[2] / "examples" / "no_heap"
# Each call gets a poisoned workspace that touches a guard page, at its start and its end in turn.
GUARDS = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spotter.h"

static int guarded(const float *frame, float *window, float *hidden, float *odds) {
  static int calls;
  size_t page = sysconf(_SC_PAGESIZE), bytes = SPOTTER_MAIN_WORKSPACE_BYTES - LACKING;
  size_t room = (bytes + page - 1) / page * page, alignment = SPOTTER_MAIN_WORKSPACE_ALIGNMENT;
  unsigned char *all = mmap(0, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  unsigned char *usable = all + page;
  if (all == MAP_FAILED || mprotect(usable, room, PROT_READ | PROT_WRITE)) _exit(2);
  memset(usable, 0xFF, room);
  memset(odds, 0xFF, SPOTTER_MAIN_OUT_ODDS_BYTES);
  size_t start = calls++ % 2 ? 0 : (room - bytes) / alignment * alignment;
  int status = spotter_main(frame, window, hidden, odds, usable + start);
  for (size_t at = 0; at < room; at++)
    if ((at < start || at >= start + bytes) && usable[at] != 0xFF) abort();
  munmap(all, room + 2 * page);
  return status;
}
#define spotter_main(frame, window, hidden, odds, workspace) guarded(frame, window, hidden, odds)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("no_heap")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([EXAMPLE / "build.sh"], cwd=folder, env=os.environ | {"PATH": path}, check=True)
    return folder


def assert_matches_jax(program):
    pytest.importorskip("jax")
    command = [sys.executable, EXAMPLE / "spotter_from_jax.py", "check", program]
    assert subprocess.check_output(command, text=True) == "100 frames match JAX\n"


def between_guards(folder, lacking):
    (folder / "guards.h").write_text(GUARDS)
    command = ["cc", f"-DLACKING={lacking}", "-I.", "-include", "guards.h", EXAMPLE / "main.c"]
    subprocess.run([*command, "spotter.o", "-lm", "-o", "guarded"], cwd=folder, check=True)
    return folder / "guarded"


def test_the_saved_model_is_what_the_script_exports():
    pytest.importorskip("jax")
    command = [sys.executable, EXAMPLE / "spotter_from_jax.py", "export"]
    assert subprocess.check_output(command, text=True) == (EXAMPLE / "spotter.mlir").read_text()


def test_it_matches_jax(built):
    assert_matches_jax(built / "spotter")


def test_it_links_with_no_allocator_and_no_runtime(built):
    listed = subprocess.check_output(["nm", "--undefined-only", built / "spotter"], text=True)
    rows = (line.split() for line in listed.splitlines())
    needed = {name.partition("@")[0] for kind, name in rows if kind == "U"}
    assert {"read", "write"} <= needed
    assert needed <= {
        *("read", "write", "expf", "tanhf", "memcpy", "memmove", "memset"),
        *("__libc_start_main", "__stack_chk_fail", "__read_chk"),
    }


def test_it_matches_jax_with_a_poisoned_workspace_between_guard_pages(built):
    assert_matches_jax(between_guards(built, 0))


def test_the_guards_catch_a_workspace_that_is_too_small(built):
    program = between_guards(built, "SPOTTER_MAIN_WORKSPACE_ALIGNMENT")
    done = subprocess.run([program], input=bytes(4096), capture_output=True, check=False)
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
