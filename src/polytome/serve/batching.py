"""Joining the requests that arrive while the model is busy into its next batch."""

import asyncio
import collections
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from polytome.decisions.thresholds import Scores
from polytome.model.predictor import Runner


@dataclass(frozen=True)
class _Waiting:
    arrays: tuple[np.ndarray, ...]
    answer: asyncio.Future[Scores]

    def __len__(self) -> int:
        return len(self.arrays[0])


class Batcher:
    """Nothing waits for a batch to fill, so a lone request pays nothing for it."""

    def __init__(self, runner: Runner):
        self._runner = runner
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, arrays: tuple[np.ndarray, ...]) -> Scores:
        self._waiting.append(
            waiting := _Waiting(arrays, asyncio.get_running_loop().create_future())
        )
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await asyncio.shield(waiting.answer)

    def _next_batch(self) -> list[_Waiting]:
        batch = [self._waiting.popleft()]
        room = self._runner.batch_sizes[-1] - len(batch[0])
        while self._waiting and (room := room - len(self._waiting[0])) >= 0:
            batch.append(self._waiting.popleft())
        return batch

    async def _drain(self) -> None:
        while self._waiting:
            batch, start = self._next_batch(), 0
            arrays = [
                np.concatenate(parts) for parts in zip(*(w.arrays for w in batch), strict=True)
            ]
            try:
                scores = await asyncio.wrap_future(self._thread.submit(self._runner, arrays))
            except Exception as error:  # Handed to each caller, who would otherwise wait for ever.
                for waiting in batch:
                    waiting.answer.set_exception(error)
                continue
            for waiting in batch:
                waiting.answer.set_result(scores.take(slice(start, start + len(waiting))))
                start += len(waiting)
