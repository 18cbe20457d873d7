"""Numbers as a visitor or an API client typed them."""

import math
from typing import Any

from derain_core.errors import DerainError


def number(name: str, typed: Any, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        value = float(typed)
    except (TypeError, ValueError):
        raise DerainError(f"{name} needs a number") from None
    if not math.isfinite(value):
        raise DerainError(f"{name} needs a number")
    if not low <= value <= high:
        raise DerainError(f"{name} must be from {low:.10g} to {high:.10g}, not {value:.10g}")
    return int(value) if value.is_integer() else value


def whole_number(name: str, typed: Any, low: float, high: float) -> int:
    if not isinstance(value := number(name, typed, low, high), int):
        raise DerainError(f"{name} must be a whole number, not {value:g}")
    return value
