"""Sends one query to all the other workers."""

import asyncio
from collections.abc import Collection
from typing import TypeVar

import aiohttp
import msgspec

from trailcast.config.http import HttpSettings

Answer = TypeVar("Answer")

_TIMEOUT = aiohttp.ClientTimeout(total=2)


class Peers:
    def __init__(self, settings: HttpSettings) -> None:
        headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"} if settings.token else None
        self._client = aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT)

    async def ask(
        self, urls: Collection[str], path: str, kind: type[Answer], **query: str
    ) -> tuple[list[Answer], list[str]]:
        """Query the workers concurrently. Return their answers, and the URLs of those that gave none."""
        urls = sorted(urls)
        answers = await asyncio.gather(*(self._ask_one(url + path, kind, query) for url in urls))
        silent = [url for url, answer in zip(urls, answers, strict=True) if answer is None]
        return [answer for answer in answers if answer is not None], silent

    async def _ask_one(self, url: str, kind: type[Answer], query: dict[str, str]) -> Answer | None:
        try:
            async with self._client.get(url, params=query, allow_redirects=False, raise_for_status=True) as response:
                return msgspec.json.decode(await response.read(), type=kind)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            return None

    async def close(self) -> None:
        await self._client.close()
