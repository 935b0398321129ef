"""The real command, as another process on loopback."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

import httpx
import psutil

from tests.helpers import free_port

COMMAND = [sys.executable, "-m", "space_demo"]


@contextlib.contextmanager
def served(*options: str, env: dict[str, str] | None = None) -> Iterator[tuple[str, psutil.Process]]:
    """Yield the page's address as soon as it answers, and the server's process."""
    url = f"http://127.0.0.1:{(port := free_port())}/"
    server = subprocess.Popen([*COMMAND, "serve", "--port", str(port), *options], env=env, stdout=subprocess.DEVNULL)
    try:
        for _ in range(1200):
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(url).is_success:
                    break
            if server.poll() is not None:
                raise RuntimeError("The server exited.")
            time.sleep(0.1)
        yield url, psutil.Process(server.pid)
    finally:
        server.kill()
        server.wait()
