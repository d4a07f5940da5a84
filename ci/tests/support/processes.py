"""Looking at other processes, any of which may end between two questions."""

import psutil


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(processes, timeout):
    return [each for each in psutil.wait_procs(processes, timeout)[1] if is_running(each.pid)]
