"""An MCP server to call. Usage: shop.py stdio|events|json. It logs to, and is steered by, files in its directory."""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp import MCPError, stdio_server, types
from mcp.server import Server, ServerRequestContext

NUMBERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}
OTHERS = ["whoami", "fail", "reject", "crash", "hang", "flood"]


async def list_tools(_: ServerRequestContext[Any], page: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    if page and page.cursor:
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema={"type": "object"}) for name in OTHERS])
    add = types.Tool(name="add", description=Path("description").read_text(), input_schema=NUMBERS)
    return types.ListToolsResult(tools=[add], next_cursor="others")


async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
    token = context.request.headers["authorization"].split()[1] if context.request else os.environ["TOKEN"]
    async with await anyio.open_file("calls", "a") as log:
        await log.write(json.dumps({"tool": call.name, "token": token, "pid": os.getpid(), "meta": call.meta}) + "\n")
    print(token, file=sys.stderr)
    text, structured = f"you are {token}", None
    match call.name:
        case "add":
            total = sum((call.arguments or {}).values())
            text, structured = str(total), {"sum": total}
        case "reject":
            raise MCPError(types.INVALID_PARAMS, text)
        case "crash":
            os._exit(3)
        case "hang":
            await anyio.sleep(60)
        case "flood":
            text = "x" * (17 << 20)
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    return types.CallToolResult(content=content, structured_content=structured, is_error=call.name == "fail")


def exit_when_dismissed() -> None:
    while not Path("dismissed").exists():
        time.sleep(0.05)
    Path("dismissed").unlink()
    os._exit(0)


async def main(transport: str) -> None:
    server: Server[Any] = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
    if transport == "stdio":
        threading.Thread(target=exit_when_dismissed, daemon=True).start()
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
        # Only a kill ends it soon, so that a test can tell whether there was one.
        await anyio.sleep(30)
        return
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(json_response=transport == "json")
    await uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve([listener])


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
