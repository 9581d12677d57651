import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import r_bridge

pytestmark = pytest.mark.needs_r

# Starts a subprocess, writes both process ids to `pid_file`, and never returns.
BLOCKING_FUNCTION = """function(pid_file) {
  child_pid <- system("sleep 600 >/dev/null 2>&1 & echo $!", intern = TRUE)
  cat(Sys.getpid(), child_pid, file = paste0(pid_file, "~"))
  file.rename(paste0(pid_file, "~"), pid_file)
  repeat {}
}"""


def get_r_pid():
    return r_bridge.run("Sys.getpid").item()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_processes_exited(pid_file):
    pids = [int(pid) for pid in pid_file.read_text().split()]
    assert len(pids) == 2
    wait_until(lambda: all(map(has_exited, pids)))


def call_when_r_is_busy(pid_file, action):
    thread = threading.Thread(target=lambda: (wait_until(pid_file.exists), action()))
    thread.start()
    return thread


def start_python_script(script, tmp_path, **env):
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    return subprocess.Popen(
        [sys.executable, "-W", "error::ResourceWarning", tmp_path / "script.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | env,
        text=True,
    )


def test_run_raises_r_error_and_keeps_process():
    pid = get_r_pid()
    with pytest.raises(r_bridge.RError, match="naïve mistake"):
        r_bridge.run("function(text) stop(text)", "naïve mistake")
    with pytest.raises(r_bridge.RError, match="unexpected"):
        r_bridge.run("function(")
    with pytest.raises(r_bridge.RError, match=r"recursion|stack"):
        r_bridge.run("function() { f <- function() f(); f() }")
    assert get_r_pid() == pid != os.getpid()


def test_run_is_unaffected_by_r_console_io():
    source = (
        "function() { print(1:9999); warning('w'); system('echo hi'); length(readLines('stdin')) }"
    )
    assert r_bridge.run(source).item() == 0


def test_run_raises_crash_error_if_r_is_killed(tmp_path):
    pid, pid_file = get_r_pid(), tmp_path / "busy"
    kill_thread = call_when_r_is_busy(pid_file, lambda: os.kill(pid, signal.SIGKILL))
    with pytest.raises(r_bridge.RCrashError, match="Killed"):
        r_bridge.run(BLOCKING_FUNCTION, str(pid_file))
    kill_thread.join()
    assert_processes_exited(pid_file)
    assert get_r_pid() != pid


def test_stop_aborts_call_in_another_thread(tmp_path):
    pid_file = tmp_path / "busy"
    stop_thread = call_when_r_is_busy(pid_file, r_bridge.stop)
    with pytest.raises(r_bridge.RCrashError):
        r_bridge.run(BLOCKING_FUNCTION, str(pid_file))
    stop_thread.join()
    assert_processes_exited(pid_file)


def test_run_restarts_r_that_exited_between_calls():
    pid = get_r_pid()
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert get_r_pid() != pid


def test_run_reports_exit_status_if_r_quits():
    with pytest.raises(r_bridge.RCrashError, match="status 3"):
        r_bridge.run("function() quit(status = 3)")
    assert r_bridge.run("sum", [1, 2]).item() == 3


def test_run_kills_r_after_timeout(tmp_path):
    pid = get_r_pid()
    with pytest.raises(TimeoutError, match="within timeout=1 seconds"):
        r_bridge.run(BLOCKING_FUNCTION, str(tmp_path / "busy"), timeout=1)
    assert not psutil.pid_exists(pid)
    assert get_r_pid() != pid


def test_run_kills_r_on_keyboard_interrupt(tmp_path):
    pid_file, main_thread_id = tmp_path / "busy", threading.get_ident()
    previous_handler = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job ignores it
    interrupt_thread = call_when_r_is_busy(
        pid_file, lambda: signal.pthread_kill(main_thread_id, signal.SIGINT)
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            r_bridge.run(BLOCKING_FUNCTION, str(pid_file))
    finally:
        interrupt_thread.join()
        signal.signal(signal.SIGINT, previous_handler)
    assert_processes_exited(pid_file)
    assert r_bridge.run("sum", [1, 2]).item() == 3


def test_run_shares_one_process_that_outlives_its_starting_thread():
    r_bridge.stop()
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda i: r_bridge.run("function(i) c(i, Sys.getpid())", i), range(40))
        )
    assert [pair.tolist() for pair in results] == [[i, get_r_pid()] for i in range(40)]


def test_run_supports_fork_without_main_guard_and_cleans_up(tmp_path):
    script = """
import os, sys, r_bridge
parent_r_pid = r_bridge.run("Sys.getpid").item()
if os.fork() == 0:
    sys.exit(r_bridge.run("Sys.getpid").item() == parent_r_pid)
assert os.wait()[1] == 0 and r_bridge.run("Sys.getpid").item() == parent_r_pid
assert "rpy2" not in sys.modules and r_bridge.run("nchar", "细胞").item() == 2
print(parent_r_pid)
"""
    (temporary_directory := tmp_path / "scratch").mkdir()
    output = start_python_script(
        script, tmp_path, TMPDIR=str(temporary_directory), LC_ALL="C"
    ).communicate()[0]
    assert has_exited(int(output))
    assert not list(temporary_directory.iterdir())


def test_r_process_exits_when_python_is_killed(tmp_path):
    pid_file = tmp_path / "busy"
    (temporary_directory := tmp_path / "scratch").mkdir()
    script = f"import r_bridge; r_bridge.run({BLOCKING_FUNCTION!r}, {str(pid_file)!r})"
    with start_python_script(script, tmp_path, TMPDIR=str(temporary_directory)) as parent:
        wait_until(pid_file.exists)
        parent.kill()
    assert_processes_exited(pid_file)
    assert not list(temporary_directory.iterdir())


def test_importing_biocv_starts_no_r(tmp_path):
    script = """
import sys, psutil, biocv, biocv.cluster._r, r_bridge
print(r_bridge.available(), "rpy2" in sys.modules, psutil.Process().children())
"""
    assert start_python_script(script, tmp_path).communicate()[0] == "True False []\n"


@pytest.mark.slow
def test_notebook_kernel_continues_after_r_crash(tmp_path):
    script = """
import nbclient, nbformat
cells = [
    "import r_bridge; r_bridge.run('function() tools::pskill(Sys.getpid(), 9)')",
    "r_bridge.run('Sys.getpid').item()",
]
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
nbclient.NotebookClient(notebook, allow_errors=True).execute()
crash, pid = (cell.outputs[-1] for cell in notebook.cells)
print(crash.ename, pid.data["text/plain"])
"""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    error, pid = start_python_script(script, tmp_path, PATH=path).communicate()[0].split()[-2:]
    assert error == "RCrashError"
    wait_until(lambda: has_exited(int(pid)))


def test_run_sources_profile_that_prints(tmp_path):
    (tmp_path / ".Rprofile").write_text('cat("Welcome!\\n")\noptions(greeted = 7L)\n')
    code = """import r_bridge
print(r_bridge.diagnose().ok, r_bridge.run('function() getOption("greeted")').item())"""
    environment = os.environ | {"HOME": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout.split()[-2:] == ["True", "7"], process.stderr
