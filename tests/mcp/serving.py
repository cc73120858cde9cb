"""Drives `countersign mcp` with the official Python client. Usage: serving.py PATH_TO_COUNTERSIGN"""

import json
import subprocess
import sys
import tempfile
import urllib.request
import uuid
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, types
from store import Store

TOOLS = ["list_workflows", "plan", "request_run", "get_run", "watch", "get_approval", "list_runs"]
ESTATE = {"actions": {"ship": {"command": ["tee", "-a", "shipped"]}}, "schedules": {"ship": {"action": "ship"}}}
SCHEMA = {"type": "object", "required": ["version"]}
TASK = {"name": "release", "input_schema": SCHEMA, "main": [{"tool": "ship", "arguments": {"v": "$ _.version"}}]}
GRAPH = {"name": "train", "steps": [{"ref": "ship", "kind": "schedule-fire", "config": {"schedule_id": "ship"}}]}


async def ask(client: Client, tool: str, **arguments: object) -> Any:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content


async def refusal(client: Client, tool: str, **arguments: object) -> str:
    result = await client.call_tool(tool, arguments)
    assert result.is_error and isinstance(result.content[0], types.TextContent), result
    return result.content[0].text


async def find(client: Client, name: str) -> Any:
    return next(found for found in (await ask(client, "list_workflows"))["workflows"] if found["name"] == name)


async def runs_a_task(client: Client, store: Store) -> None:
    task = await find(client, "release")
    assert (task["kind"], task["input_schema"]) == ("task", SCHEMA)
    assert "version" in await refusal(client, "request_run", id=task["id"], input={})
    request = {"id": task["id"], "input": {"version": 7}, "budget": {"cost_micro_usd": 5}}
    plan = await ask(client, "plan", **request)
    asked = await ask(client, "request_run", **request, plan_hash=plan["plan_hash"])
    assert (await ask(client, "watch", run_id=asked["run_id"], wait=1))["status"] == "queued"
    approval = await ask(client, "get_approval", approval_ref=asked["approval_ref"])
    assert (approval["status"], approval["requested_by"]) == ("pending", "token:mcp")
    assert not (store.dir / "shipped").exists()
    store.do("approve", asked["approval_ref"])
    run = await ask(client, "watch", run_id=asked["run_id"])
    assert (run["status"], run["output"]) == ("completed", {"v": 7}), run
    assert await ask(client, "get_run", run_id=run["id"]) == run
    listed = await ask(client, "list_runs", id=task["id"], status="completed")
    assert [found["id"] for found in listed["items"]] == [run["id"]]


async def runs_a_graph(client: Client, store: Store) -> None:
    graph = (await find(client, "train"))["id"]
    plan = await ask(client, "plan", id=graph)
    approval = (await ask(client, "request_run", id=graph, plan_hash=plan["plan_hash"]))["approval_ref"]
    await refusal(client, "request_run", id=graph, approval_ref=approval)
    store.do("approve", approval)
    assert (await ask(client, "get_approval", approval_ref=approval, wait=5))["status"] == "approved"
    started = await ask(client, "request_run", id=graph, approval_ref=approval)
    assert (await ask(client, "watch", run_id=started["run_id"]))["status"] == "completed"


async def never_approves(client: Client, store: Store) -> None:
    assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
    graph = (await find(client, "train"))["id"]
    approval = (await ask(client, "request_run", id=graph))["approval_ref"]
    await refusal(client, "request_run", id=f"../../governance/approvals/{approval}/decisions?")
    await refusal(client, "get_approval", approval_ref=approval, decision="approve")
    try:
        await client.call_tool("approve", {"approval_ref": approval})
    except MCPError:
        pass
    after = await ask(client, "get_approval", approval_ref=approval)
    assert (after["status"], after["approve_count"]) == ("pending", 0)
    assert store.attempt("token", "create", "MCP", "--tier", "admin").returncode != 0


async def uses_a_server(store: Store) -> None:
    token = store.do("token", "create", "helper", "--tier", "admin", "--service")["token"]
    serve = [store.countersign, "serve", "--json", "--data", "data", "--listen", "127.0.0.1:0"]
    process = await anyio.open_process(serve, cwd=store.dir, stderr=subprocess.DEVNULL)
    try:
        assert process.stdout
        url = json.loads(await process.stdout.receive())["url"]
        agent = f"{url}/agents/{uuid.uuid4()}"
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        for path, body in ((agent, {"name": "releaser"}), (f"{agent}/tasks", {**TASK, "name": "agents-own"})):
            request = urllib.request.Request(path, json.dumps(body).encode(), headers)
            await anyio.to_thread.run_sync(urllib.request.urlopen, request)
        env = {"COUNTERSIGN_TOKEN": token}
        command = StdioServerParameters(command=store.countersign, args=["mcp", "--url", url], env=env)
        async with Client(command, mode="legacy") as client:
            asked = await ask(client, "request_run", id=(await find(client, "agents-own"))["id"], input={"version": 8})
            assert (await ask(client, "get_run", run_id=asked["run_id"]))["actor"] == "token:helper"
    finally:
        process.terminate()
        await process.aclose()


async def main(countersign: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        store = Store(countersign, Path(home))
        store.do("apply", store.write("estate", ESTATE), store.write("task", TASK), store.write("graph", GRAPH))
        unused = store.attempt("mcp")
        assert (unused.returncode, unused.stdout) == (0, ""), unused
        command = StdioServerParameters(command=countersign, args=["mcp", "--data", "data"], cwd=home)
        async with Client(command) as client:
            for scenario in (runs_a_task, runs_a_graph, never_approves):
                await scenario(client, store)
                print(f"test mcp::serving::{scenario.__name__} ... ok")
        await uses_a_server(store)
        print("test mcp::serving::uses_a_server ... ok")


if __name__ == "__main__":
    anyio.run(main, str(Path(sys.argv[1]).resolve()))
