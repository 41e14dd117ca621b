"""Formats a config's text once.

The runner passes the same config through yapf four times as it starts, and again for each checkpoint.
Applies to mmengine 0.10.
"""

from functools import lru_cache
from typing import Any

from mmengine.config import config


def apply() -> None:
    stock = config.FormatCode

    @lru_cache(maxsize=4)
    def formatted(text: str, style: tuple[tuple[str, Any], ...], **options: Any) -> Any:
        return stock(text, style_config=dict(style), **options)

    config.FormatCode = lambda text, style_config, **options: formatted(text, tuple(style_config.items()), **options)
