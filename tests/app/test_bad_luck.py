"""What the machine does to a run gets one line, and loses nothing."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

import insitu
from insitu.cli import main
from insitu.verify.native import llvm
from support import case, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")
SOURCE = str(case("greedy_no_single_order_wins"))
SIMPLE = str(case("read_only_argument_updated"))
INSITU = [sys.executable, "-m", "insitu"]
SLOW_PRINTER = """
import sys, time
from insitu import _bufferized, cli
_bufferized.write_to = lambda program, file, **_: (file.write(b"half"), file.flush(), time.sleep(60))
sys.exit(cli.main())
"""


@pytest.fixture
def output(tmp_path, monkeypatch):
    """A file in the folder that also takes temporary files. It must stay as it is, and alone."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (path := tmp_path / "out.mlir").write_text("before")
    yield path
    assert [each.name for each in tmp_path.iterdir()] == ["out.mlir"]
    assert path.read_text() == "before"


def run(*arguments, shell="", limit=None):
    command = ["sh", "-c", f'exec "$@" {shell}', "sh", *INSITU, *map(str, arguments)]
    confine = limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1])))
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # a size limit would leave cut-off caches
    return subprocess.run(
        command, capture_output=True, text=True, preexec_fn=confine, env=env, timeout=120
    )


def complaint(done):
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and ": error: " in line
    return line


@pytest.mark.parametrize(("name", "redirection"), [("/dev/stdout", ">>"), ("/dev/fd/3", "3>>")])
def test_a_stream_is_added_to_and_not_replaced(tmp_path, name, redirection):
    (log := tmp_path / "log").write_text("before\n")
    assert run("bufferize", SIMPLE, "-o", name, shell=f"{redirection} '{log}'").returncode == 0
    assert log.read_text() == "before\n" + insitu.bufferize(SIMPLE).text


def test_a_link_stays_and_its_file_is_replaced(tmp_path):
    (target := tmp_path / "target").write_text("before")
    (link := tmp_path / "link").symlink_to("target")
    assert main(["bufferize", SIMPLE, "-o", str(link)]) == 0
    assert link.is_symlink() and target.read_text() == insitu.bufferize(SIMPLE).text


@pytest.mark.parametrize("flag", ["", "-o", "--report", "--plugin", "--rules"])
@pytest.mark.parametrize(("name", "words"), [("loop", "symbolic links"), ("x" * 300, "too long")])
def test_a_name_that_leads_nowhere(tmp_path, capsys, flag, name, words):
    (tmp_path / "loop").symlink_to("loop")
    path = str(tmp_path / name)
    assert main(["bufferize", *([SIMPLE, flag] if flag else []), path]) == 1
    out, err = capsys.readouterr()
    assert not out and err.startswith(f"{path}:1:1: error: ") and err.count("\n") == 1
    assert words in err and [each.name for each in tmp_path.iterdir()] == ["loop"]


def test_closed_standard_input(output):
    line = complaint(run("bufferize", "-", "-o", output, shell="<&-"))
    assert line == "<stdin>:1:1: error: cannot read the file: it is not open for reading"


@pytest.mark.parametrize(
    ("command", "shell", "words"),
    [
        (["bufferize"], ">&-", "not open"),
        (["bufferize"], "> /dev/full", "No space"),
        (["verify", "--examples=1"], "> /dev/full", "No space"),
    ],
)
def test_standard_output_that_takes_nothing(command, shell, words):
    line = complaint(run(*command, SIMPLE, shell=shell))
    assert line.startswith("<stdout>:1:1: error: cannot write") and words in line


def test_closed_streams_do_not_matter_where_they_are_not_needed(tmp_path):
    assert run("bufferize", SIMPLE, "-o", tmp_path / "out", shell="<&- >&- 2>&-").returncode == 0
    assert (tmp_path / "out").read_text() == insitu.bufferize(SIMPLE).text


def test_a_full_disk_under_the_ground_program(output):
    done = run("bufferize", SOURCE, "-o", output, limit=(resource.RLIMIT_FSIZE, 300))
    assert "cannot write a temporary file" in complaint(done)


def test_a_full_disk_under_the_output(output, tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "long.mlir"
    source.write_text('"my.op"() : () -> ()\n' * 10_000)
    done = run("bufferize", source, "-o", output, limit=(resource.RLIMIT_FSIZE, 100_000))
    assert complaint(done).startswith(f"{output}:1:1: error: cannot write the file")


def test_a_full_disk_under_a_tools_input(output):
    done = run("fuzz", "--tool=cat {}", "--examples=1", limit=(resource.RLIMIT_FSIZE, 20))
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "cannot write a temporary file" in done.stderr.splitlines()[-1]


@pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")
def test_a_full_disk_under_native_results_is_no_verdict(output, tmp_path_factory):
    buffers = tmp_path_factory.mktemp("buffers") / "buffers.mlir"
    buffers.write_text(insitu.bufferize(SOURCE).text)
    flags = "--native", "--examples=1", "--against", buffers
    done = run("verify", SOURCE, *flags, limit=(resource.RLIMIT_FSIZE, 30))
    assert "cannot write a temporary file" in complaint(done) and not done.stdout


def test_a_full_disk_under_the_processes_of_compare(output):
    done = run("compare", SOURCE, "--strategies=optimal", limit=(resource.RLIMIT_FSIZE, 300))
    assert "cannot write a temporary file" in complaint(done)


@pytest.fixture(scope="module")
def memory_after_loading():
    code = "import insitu._bufferize, mmap; print(int(open('/proc/self/statm').read().split()[0]) * mmap.PAGESIZE)"
    code = "import sys; sys.modules['numpy'] = None; " + code
    return int(subprocess.check_output([sys.executable, "-c", code]))


@pytest.mark.parametrize(
    ("spare_megabytes", "cause"), [(-100, "cannot load a library"), (30, "out of memory")]
)
def test_memory_runs_out(output, tmp_path_factory, memory_after_loading, spare_megabytes, cause):
    source, count = tmp_path_factory.mktemp("source") / "large.mlir", 30_000_000
    source.write_text(
        f'"my.op"() {{a = dense<"0x{"0102" * (count // 2)}"> : tensor<{count}xi8>}} : () -> ()'
    )
    limit = resource.RLIMIT_AS, memory_after_loading + spare_megabytes * 10**6
    done = run("bufferize", source, "-o", output, limit=limit)
    assert complaint(done).startswith(f"{source}:1:1: error: {cause}")


def test_a_limit_on_memory_that_is_not_reached_changes_nothing():
    done = run("bufferize", SIMPLE, limit=(resource.RLIMIT_AS, 1 << 34))
    assert (done.returncode, done.stdout, done.stderr) == (0, insitu.bufferize(SIMPLE).text, "")


def terminate_once(exists, command, **details):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **details) as process:
        while not exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
        assert process.wait(timeout=50) == -signal.SIGTERM


def test_sigterm_leaves_no_draft(output):
    terminate_once(
        lambda: any(draft.stat().st_size for draft in output.parent.glob(".insitu-*")),
        [sys.executable, "-c", SLOW_PRINTER, "bufferize", SIMPLE, "-o", output],
    )


@pytest.mark.parametrize(
    "command", [["compare", SIMPLE, "--strategies=optimal"], ["fuzz", "--jobs=2"]]
)
def test_sigterm_leaves_no_input_of_a_tool(output, command):
    terminate_once(
        lambda: any(output.parent.glob("insitu-*/*")), [*INSITU, *command, "--tool=sleep 100 # {}"]
    )


def test_bytecode_with_one_byte_changed_is_read_or_refused(tmp_path):
    """In a process of its own, since a failure here is a crash."""
    data, draws = (
        insitu.bufferize(SOURCE, insitu.Options(test_analysis_only=True)).to_bytecode(),
        random.Random(0),
    )
    for number in range(80):
        changed = bytearray(data)
        changed[draws.randrange(4, len(data))] ^= draws.randrange(1, 256)
        (tmp_path / f"{number}.mlirbc").write_bytes(changed)
    code = "import sys; from insitu.cli import main\nfor file in sys.argv[2:]: print(main(['bufferize', file, '-o', sys.argv[1]]))"
    command = [sys.executable, "-c", code, os.devnull, *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    statuses = done.stdout.split()
    assert done.returncode == 0 and len(statuses) == 80 and set(statuses) == {"0", "1"}, done.stderr
    assert done.stderr.count(": error: ") == statuses.count("1")
    assert "the bytecode is damaged" in done.stderr


def test_a_name_that_is_not_utf8_is_refused_and_a_string_is_not():
    with pytest.raises(insitu.InputError, match="do not spell UTF-8"):
        insitu.parse(r'"my.\FF"() : () -> ()')
    assert r'"\FF"' in insitu.bufferize(insitu.parse(r'"my.op"() {a = "\FF"} : () -> ()')).text


@pytest.mark.parametrize(
    "shape", ["4294967296x4294967296", "?x2305843009213693952", "1" + "0" * 20]
)
def test_a_size_beyond_64_bits_is_refused_at_its_place(shape):
    assert refusal(f"func.func @f(\n%t: tensor<{shape}xi32>) {{\nreturn\n}}").startswith(
        "in.mlir:2:"
    )


@pytest.mark.parametrize(
    "flag",
    [
        *(f"bufferize --{name}" for name in ("assume-size", "assume-trips", "memory-limit")),
        *("bufferize --buffer-alignment", "bufferize --analysis-fuzzer-seed"),
        *("verify --examples", "verify --seed", "compare --jobs"),
    ],
)
def test_a_flag_beyond_64_bits_is_wrong_usage(capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main([*flag.split(), str(2**64), SIMPLE])
    assert f"{flag.partition('--')[2]} must fit in 64 bits" in capsys.readouterr().err
