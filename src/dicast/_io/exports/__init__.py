"""Reads the exports of labelling tools. To add one, write a module like `Tool` and list it here."""

from typing import Protocol

from dicast._io.exports import (
    argilla,
    doccano,
    forms,
    label_studio,
    lists,
    mturk,
    prodigy,
    qualtrics,
    redcap,
    sagemaker,
    surveys,
    toloka,
    zooniverse,
)
from dicast._io.exports.answers import Export
from dicast._io.options import Layout
from dicast._io.tables import Batch, RawTable
from dicast._utils.errors import InputError


class Tool(Protocol):
    TOOL: str

    def recognises(self, raw: RawTable) -> bool: ...

    def collect(self, export: Export) -> None: ...


_TOOLS: list[Tool] = [
    label_studio,
    mturk,
    toloka,
    sagemaker,
    prodigy,
    argilla,
    zooniverse,
    doccano,
    qualtrics,
    redcap,
    forms,
    lists,
]


def tool_of(raw: RawTable) -> Tool | None:
    return next((tool for tool in _TOOLS if tool.recognises(raw)), None)


def tool_for(batch: Batch, layout: Layout) -> Tool | None:
    """The tool that wrote all the tables, or None if they are to be read as plain ones."""
    if layout.layout in ("long", "wide") or layout.raters is not None:
        return None
    tools = [tool_of(raw) for raw in batch.raw_tables]
    tool = next(filter(None, tools), None)
    if layout.layout == "survey":
        return tool if tool in (qualtrics, forms) else surveys
    if tool in (None, lists, doccano) and layout.rater is None and doccano.share_metadata(batch):
        return doccano
    if tool is None or (tool is lists and layout.tags):
        return None
    if tool in (forms, redcap) and (layout.item or layout.label or layout.layout):
        return None  # these may hold any table, so the user's word on it stands
    for raw, other in zip(batch.raw_tables, tools, strict=True):
        if other is not tool:
            raise InputError(
                f"{batch.raw_tables[tools.index(tool)].source} is {tool.TOOL}, but {raw.source} is "
                "not. Name only files of one kind, and add the others in a fit with --start."
            )
    return tool
