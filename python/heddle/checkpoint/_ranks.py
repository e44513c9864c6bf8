"""Work that the ranks do together, so that an error on one is an error on all."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from .._distributed import transports
from .._errors import FileError


class Round:
    """A rank sets `offer` to a JSON value. Afterwards, `offers` has those of all."""

    offer: Any = None
    offers: list[Any]


class Ranks:
    """Those of the launcher. Only the thread that trains may use them."""

    def __init__(self, alone: bool) -> None:
        self._world = None if alone or transports.launched() is None else transports.world()
        self.rank: int = self._world.rank if self._world else 0
        self.size: int = self._world.size if self._world else 1

    def _exchange(self, purpose: str, error: str | None, offer: Any) -> list[Any]:
        if self._world is None or self.size == 1:
            return [(error, offer)]
        message = json.dumps([error, offer]).encode()
        return [json.loads(x) for x in self._world.all_gather(message, f"hd.checkpoint: {purpose}")]

    @contextlib.contextmanager
    def together(self, purpose: str) -> Iterator[Round]:
        """No rank gets past the block unless all do."""
        round = Round()
        try:
            yield round
        except Exception as error:
            self._exchange(purpose, str(error) or type(error).__name__, None)
            raise
        replies = self._exchange(purpose, None, round.offer)
        for rank, (cause, _) in enumerate(replies):
            if cause is not None:
                raise FileError(f"rank {rank}: {cause}")
        round.offers = [offer for _, offer in replies]

    def on_first(self, purpose: str, work: Callable[[], Any]) -> Any:
        """Rank 0 does it, and all get its result."""
        with self.together(purpose) as round:
            round.offer = work() if self.rank == 0 else None
        return round.offers[0]
