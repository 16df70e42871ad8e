"""From site.yaml or the command line to a Site. No message repeats a value, since any may hold a password."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import yaml

from edgehelmet.data.yolo import YAML_SUFFIXES
from edgehelmet.errors import UserError
from edgehelmet.locate import bundled_names
from edgehelmet.monitor.settings import Site

MAX_SITE_BYTES = 1_000_000


class _TextLoader(yaml.BaseLoader):
    """Every value stays text until its key gives it a type: YAML alone reads 0123 as 83, and `no` as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem="this key is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value not in ("", "null")}


def load_site(
    sources: Sequence[str], options: Mapping[str, Any], defaults: Mapping[str, Any], port: int | None
) -> Site:
    """`options` win over the file's keys, and `defaults` over those of its `defaults`."""
    is_file = [source.lower().endswith(YAML_SUFFIXES) and "://" not in source for source in sources]
    if any(is_file) and len(sources) > 1:
        raise UserError("Give one site file, or any number of sources, but not both")
    if is_file[0]:
        where, folder, given = f"{sources[0]}: ", Path(sources[0]).parent, _read(Path(sources[0]))
    else:
        where, folder, given = "", Path(), {"cameras": list(sources)}
    for key in ("out", "model"):
        if isinstance(value := given.get(key), str) and (key == "out" or value not in bundled_names()):
            given[key] = str(folder / Path(value).expanduser())
    if isinstance(cameras := given.get("cameras"), list):
        given["cameras"] = [{"source": each} if isinstance(each, str) else each for each in cameras]
    for key, more in ("defaults", defaults), ("web", {"port": port}):
        if isinstance(section := given.get(key, {}), dict):
            given[key] = section | _given(more)
    try:
        return Site.model_validate(given | _given(options), context={"folder": folder})
    except pydantic.ValidationError as error:
        raise UserError("\n".join(where + _explain(problem) for problem in error.errors()[:10])) from None


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SITE_BYTES:
        raise UserError(f"{path} is larger than {MAX_SITE_BYTES // 10**6} MB, the limit for a site file")
    try:
        given = yaml.load(path.read_bytes(), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "a tab: indent with spaces" if "\\t" in str(error.problem) else str(error.problem).partition(" '")[0]
        raise UserError(f"{path}, line {line}: {problem}. Put values with : # @ * or {{ in single quotes.") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{path} is not UTF-8 text, or is nested too deeply. Save it as UTF-8.") from None
    if not isinstance(given, dict):
        raise UserError(f"{path} must hold keys and values, with at least `cameras:` and a list of them")
    return given


def _explain(problem: Mapping[str, Any]) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    message = {
        "missing": "this key is needed",
        "list_type": "expected a list, with a dash before each entry",
        "extra_forbidden": "there is no such key. A zone has name, points and exempt",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{key}: {message}" if key else message
