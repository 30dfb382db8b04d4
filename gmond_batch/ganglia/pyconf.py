"""Change params in batch_metrics.pyconf, and keep all else that its owner wrote."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

from gmond_batch import backends
from gmond_batch.errors import SettingError
from gmond_batch.ganglia import syntax
from gmond_batch.ganglia.conf import MODULE, params_of
from gmond_batch.ganglia.syntax import Section
from gmond_batch.settings import Settings, sift

NAME = f"{MODULE}.pyconf"
TEMPLATE = Path(__file__).parent.parent / "data" / NAME


def params(text: str, file: str = NAME) -> dict[str, str]:
    return params_of(module(text, file))


def module(text: str, file: str = NAME) -> Section:
    for section in syntax.parse(text, file).all("modules", "module"):
        if section.get("name") == MODULE:
            return section
    raise SettingError(f'{file} has no module section with name = "{MODULE}"')


def with_params(text: str, changes: Mapping[str, str], file: str = NAME) -> str:
    """Return the file's text with these params set, and its collection group to match."""
    for name, value in changes.items():
        text = _set_param(text, module(text, file), name, value)
    settings = Settings().with_params(sift(params(text, file))[0])
    if "refresh_rate" in changes:
        for key in ("collect_every", "time_threshold"):
            text = _set_in_groups(text, key, math.ceil(settings.refresh_rate))
    for prefix in collected_prefixes(settings):
        text = _collect(text, prefix)
    return text


def collected_prefixes(settings: Settings) -> list[str]:
    """List the prefixes of the metrics that the module may register."""
    prefixes = ["batch_"]
    if not settings.push:
        for name in settings.backends:
            prefixes += backends.live(name, settings).other_prefixes()
    return prefixes


def collects(tree: Section, prefix: str) -> bool:
    """Whether a collection group asks for the metrics with this prefix."""
    return any(
        metric.get("name") == prefix or prefix in metric.get("name_match")
        for metric in tree.all("collection_group", "metric")
    )


def _set_param(text: str, section: Section, name: str, value: str) -> str:
    quoted = syntax.quote(value)
    for param in reversed(list(section.all("param"))):
        if param.title.lower() == name:
            if old := param.values.get("value"):
                return text if old.text == value else syntax.replace(text, old, quoted)
            return _append(text, param, f"value = {quoted}")
    return _append(text, section, f"param {name} {{ value = {quoted} }}")


def _set_in_groups(text: str, key: str, number: int) -> str:
    for group in reversed(list(syntax.parse(text, NAME).all("collection_group"))):
        if old := group.values.get(key):
            text = syntax.replace(text, old, str(number))
    return text


def _collect(text: str, prefix: str) -> str:
    tree = syntax.parse(text, NAME)
    groups = list(tree.all("collection_group"))
    if not groups or collects(tree, prefix):
        return text
    return _append(text, groups[0], f'metric {{ name = "{prefix}" }}')


def _append(text: str, section: Section, line: str) -> str:
    """Add a line at the end of a section, one step further in than its closing brace."""
    before, after = text[: section.end], text[section.end :]
    if section.is_open:
        return f"{before} {'} ' * len(section.open_sections())}{line}{after}"
    indent = before.rpartition("\n")[2]
    if indent.strip():
        gap = "" if before.endswith(" ") else " "
        return f"{before}{gap}{line} {after}"
    newline = "\r\n" if before.endswith(f"\r\n{indent}") else "\n"
    return f"{before}  {line}{newline}{indent}{after}"
