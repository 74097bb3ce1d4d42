"""Makes Leafpool's own modules see a standard library like that of Windows.

Python runs this in each process that has its folder on PYTHONPATH, and so in all children too.
Other libraries see the real modules, since they choose their code by `sys.platform`.
"""

import builtins
import functools
import os
import re
import sys
import types
import warnings

MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "uvloop"}
NAMES = {
    "mmap": r"MAP_.*|MADV_.*|PROT_.*",
    "os": r"fork.*|register_at_fork|sysconf.*|sched_.*|killpg|get(e?[ug]id|pg.*|sid|loadavg)"
    r"|set(sid|pg.*)|wait[34]|W[A-Z]+|p(read|write)|pipe2|mkfifo|f?chown|fdatasync|nice|uname"
    r"|O_(DIRECTORY|NONBLOCK|CLOEXEC|NOFOLLOW)",
    "select": r"select|e?poll|PIPE_BUF",  # Windows has select, but only for sockets.
    "signal": r"SIG(?!(ABRT|FPE|ILL|INT|SEGV|TERM|_DFL|_IGN)$).*|alarm|pause|[gs]etitimer|ITIMER_.*"
    r"|pthread_.*|sig(wait.*|timedwait|pending|interrupt)",
    "socket": r"AF_UNIX|SO_REUSEPORT|send_fds|recv_fds",
    "time": r"clock_.*|CLOCK_.*|tzset",
}
OURS = "leafpool_"
real_import = builtins.__import__


def is_ours(namespace):
    return (namespace or {}).get("__name__", "").startswith(OURS)


@functools.cache
def reduced(module):
    copy = types.ModuleType(module.__name__)
    for name, value in vars(module).items():
        if not re.fullmatch(NAMES[module.__name__], name):
            setattr(copy, name, value)
    copy.__name__ += " as on Windows"  # A failed `from` import would look the real one up.
    if module.__name__ == "mmap":

        class Mapping(module.mmap):
            madvise = property()

            def __new__(cls, fileno, length, access=module.ACCESS_DEFAULT):
                return super().__new__(cls, fileno, length, access=access)

        copy.mmap = Mapping
    return copy


def windows_import(name, namespace=None, *arguments, **named):
    if name in MODULES and is_ours(namespace):
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = real_import(name, namespace, *arguments, **named)
    return reduced(module) if name in NAMES and is_ours(namespace) else module


def limit_popen(subprocess):
    real = subprocess.Popen.__init__

    def start(self, *arguments, **options):
        if is_ours(sys._getframe(1).f_globals):
            assert not options.keys() & {"pass_fds", "preexec_fn", "process_group"}
        real(self, *arguments, **options)

    subprocess.Popen.__init__ = start


def no_signal_handlers(self, *arguments):
    raise NotImplementedError


builtins.__import__ = windows_import
limit_popen(real_import("subprocess"))
real_import("asyncio").SelectorEventLoop.add_signal_handler = no_signal_handlers
# With PYTHONWARNDEFAULTENCODING, text in the system's code page is an error.
warnings.filterwarnings("error", category=EncodingWarning, module=OURS)
warnings.filterwarnings("ignore", category=EncodingWarning, append=True)
sys.stdout.reconfigure(encoding="cp1252")
with open(os.path.join(os.environ["WITHOUT_UNIX_LOG"], str(os.getpid())), "wb"):
    pass
