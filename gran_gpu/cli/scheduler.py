"""The connection to the Dask scheduler that ``--scheduler`` names."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gran_gpu.errors import BackendError

if TYPE_CHECKING:
    from distributed import Client

_TIMEOUT_SECONDS = 4


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at ``address``, or raise `BackendError` within the timeout."""
    try:
        from distributed import Client, rpc
    except ImportError:
        raise BackendError("--scheduler needs Dask.", hint='Install it with: pip install "gran-gpu[dask]"') from None

    async def request_identity() -> None:
        async with rpc(address, timeout=_TIMEOUT_SECONDS) as scheduler, asyncio.timeout(_TIMEOUT_SECONDS):
            await scheduler.identity()

    try:
        asyncio.run(request_identity())  # Client has no timeout for a port that accepts it and never responds
        client = Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, MemoryError) as error:  # another protocol's reply parses as a huge length
        raise BackendError(
            f"No Dask scheduler responds at {address!r}.",
            hint="Pass --scheduler the address that `dask scheduler` prints, such as tcp://HOST:8786.",
        ) from error
    with client:
        yield client
