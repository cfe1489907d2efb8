"""Tools and their calls, in OpenAI's form."""

import json
import reprlib
from typing import cast

from glmjax.host.dialogues.cells import from_json, is_empty
from glmjax.host.dialogues.forms import Json, ToolCall

_CALL_KEYS = frozenset(["id", "type", "index", "function", "name", "arguments", "parameters"])


def parse_tools(cell: object) -> list[dict[str, Json]]:
    """Return a list of tools, with each bare function wrapped. The list, or each tool, may be JSON text."""
    value = from_json("tools", cell)
    if not isinstance(value, list | tuple | dict | None):
        raise ValueError(f"tools must be a list, got {reprlib.repr(value)}")
    tools = []
    for each in [value] if isinstance(value, dict) and value else value or ():
        tool = from_json("a tool", each, "an object")
        if isinstance(tool, dict) and "function" not in tool and tool.get("type", "function") == "function":
            tool = {"type": "function", "function": {key: part for key, part in tool.items() if key != "type"}}
        function = tool.get("function", {"name": tool.get("type")}) if isinstance(tool, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise ValueError(f"the tool {reprlib.repr(each)} would be lost; make it an object with a name")
        tools.append({"type": "function", **cast(dict[str, Json], tool)})
    return tools


def parse_calls(cell: object) -> list[ToolCall]:
    """Return the calls in a cell, which holds one or a list. It, or a call's arguments, may be JSON text."""
    value = from_json("a tool call", cell, "an object with name and arguments")
    return [_call(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _call(cell: object) -> ToolCall:
    given = from_json("a tool call", cell, "an object with name and arguments")
    function = given.get("function") or given if isinstance(given, dict) else None
    if not isinstance(given, dict) or not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f"the call {reprlib.repr(given)} would be lost; make it an object with name and arguments")
    for part in (given, function):
        if unknown := [key for key in part if key not in _CALL_KEYS and not is_empty(part[key])]:
            raise ValueError(f"a tool call has {unknown[0]!r:.60}, which would be lost; put it into its arguments")
    written = [each for key in ("arguments", "parameters") if not is_empty(each := function.get(key))]
    # Through JSON's text in any case, so that a number such as 1.50 prints alike from every source.
    text = "{}" if not written else written[0] if isinstance(written[0], str) else json.dumps(written[0], default=str)
    arguments = from_json("a call's arguments", text, "an object")
    if not isinstance(arguments, dict) or len(written) > 1:
        raise ValueError(f"a call's arguments must be one object, got {reprlib.repr(written)}")
    call: ToolCall = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    if not is_empty(id_ := given.get("id")):
        call["id"] = str(id_)
    return call
