"""Shares and other numbers as they are shown to people."""


def percent(share: float) -> str:
    """A whole percentage, with decimals near the ends. Only 0 is "0%", and only 1 is "100%"."""
    gap = min(share, 1 - share)
    if 0 < gap < 0.00005:
        return "<0.01%" if share < 0.5 else ">99.99%"
    decimals = 0 if gap <= 0 or gap >= 0.0195 else 1 if gap >= 0.00095 else 2
    return f"{share:.{decimals}%}"


def percent_range(estimate: float, low: float, high: float) -> str:
    return f"{percent(estimate)} ({percent(low)} to {percent(high)})"


def chance(share: float) -> str:
    """A share of some hundreds of draws, which cannot show certainty."""
    return "<1%" if share < 0.005 else ">99%" if share > 0.995 else f"{share:.0%}"


def number(value: float) -> str:
    """A score on any scale, with three or more significant digits."""
    size = abs(value)
    if size and not 0.01 <= size < 1e9:
        return f"{value:.2g}"
    return f"{value:,.{3 if size < 1 else 2 if size < 100 else 1 if size < 10_000 else 0}f}"


def points(change: float) -> str:
    """A difference between two shares, in percentage points with their sign."""
    whole = round(100 * change)
    return f"{whole:+}" if whole else "0"
