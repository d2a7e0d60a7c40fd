"""A sandbox that outlives any one test's event loop."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from gpuweave.sandbox.cluster import running_sandbox
from tests.support.denials import DENIALS, LOG_DENIALS


@contextmanager
def sandbox_for_tests(directory, **options):
    """`running_sandbox`, for synchronous code."""
    # The services need no public CA, and loading them all takes a tenth of each one's start.
    environ = {"SSL_CERT_FILE": os.devnull, **options.pop("environ", {})}
    manager = running_sandbox(directory, flags=LOG_DENIALS, environ=environ, **options)
    loop = asyncio.new_event_loop()
    # In a thread of its own, so that it also works while a test's loop is running.
    with ThreadPoolExecutor(1) as thread:

        def run(step):
            return thread.submit(loop.run_until_complete, step).result()

        try:
            sandbox = run(manager.__aenter__())
            DENIALS.watch(sandbox)
            try:
                yield sandbox
            finally:
                run(manager.__aexit__(None, None, None))
        finally:
            thread.submit(loop.close)
