"""Formats a config's text once.

The runner passes the same config through yapf four times as it starts, and again for each checkpoint.
Applies to mmengine 0.10. onedl-mmengine imports yapf where it calls it, and is left as it is.
"""

from functools import lru_cache
from typing import Any

from mmengine.config import config


def apply() -> None:
    if (stock := getattr(config, "FormatCode", None)) is None:
        return

    @lru_cache(maxsize=4)
    def formatted(text: str, style: tuple[tuple[str, Any], ...], **options: Any) -> Any:
        return stock(text, style_config=dict(style), **options)

    config.FormatCode = lambda text, style_config, **options: formatted(text, tuple(style_config.items()), **options)
