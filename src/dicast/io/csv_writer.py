"""Writes CSV in which users' text stays text when a spreadsheet opens it."""

import polars as pl

# Apostrophes that were already there get one more, so that the reader can take exactly one off.
_FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def to_csv(table: pl.DataFrame) -> str:
    """The table as CSV. Its column names are ours, or begin with a prefix of ours."""
    spelled = table.with_columns(
        pl.col(pl.Boolean).replace_strict({True: "True", False: "False"}, return_dtype=pl.String)
    )
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    guarded = pl.when(risky).then(text.str.replace("^", "'")).otherwise(text).name.keep()
    return spelled.with_columns(guarded).write_csv()
