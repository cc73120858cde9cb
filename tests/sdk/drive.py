"""Drives a server with Julep's own Python SDK. Usage: drive.py PATH_TO_COUNTERSIGN"""

import json
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

import julep

ASKING: list[Any] = [
    {"evaluate": {"question": "Ship {_.version}?"}},
    {"wait_for_input": {"info": {"question": "$ _.question"}}},
    {"workflow": "answer", "arguments": {"said": "$ _.said"}},
]


def refuses(error: type[Exception], call: Callable[[], object]) -> None:
    try:
        call()
    except error:
        return
    raise AssertionError(f"expected {error.__name__}")


def until(client: julep.Julep, execution: str, status: str) -> None:
    seen = []
    for event in client.executions.status.stream(execution):
        seen.append(event.status)
        if event.status == status:
            return
    raise AssertionError(f"the stream closed after {seen}, before {status}")


def manage_agents(client: julep.Julep) -> None:
    agent = client.agents.create(name="spare", metadata={"team": "tea"})
    assert client.agents.update(agent.id, about="changed").name == "spare"
    assert [found.id for found in client.agents.list(metadata_filter={"team": "tea"})] == [agent.id]
    tool = client.agents.tools.create(agent.id, name="ask", type="function", function={"parameters": {}})
    assert [found.name for found in client.agents.tools.list(agent.id)] == ["ask"]
    client.agents.tools.delete(tool.id, agent_id=agent.id)
    client.agents.delete(agent.id)
    refuses(julep.NotFoundError, lambda: client.agents.get(agent.id))


def manage_secrets(client: julep.Julep) -> None:
    secret = client.secrets.create(name="CI_TOKEN", value="confidential")
    assert [(found.name, found.value) for found in client.secrets.list()] == [("CI_TOKEN", "ENCRYPTED")]
    refuses(julep.ConflictError, lambda: client.secrets.create(name="CI_TOKEN", value="another"))
    client.secrets.delete(secret.id)


def run_tasks(client: julep.Julep) -> None:
    agent = client.agents.create_or_update(str(uuid.uuid4()), name="releaser")
    subworkflows = {"answer": [{"return": {"said": "$ _.said.upper()", "by": "$ agent.name"}}]}
    task = client.tasks.create(agent.id, name="ask", main=ASKING, extra_body=subworkflows)
    refuses(julep.UnprocessableEntityError, lambda: client.tasks.create(agent.id, name="empty", main=[]))
    misspelt: list[Any] = [{"evaluate": {"a": "$ topic"}}]
    refuses(julep.BadRequestError, lambda: client.tasks.create(agent.id, name="bad", main=misspelt))

    answered = client.executions.create(task.id, input={"version": 7}, metadata={"ticket": 1}).id
    until(client, answered, "awaiting_input")
    assert client.executions.get(answered).output == {"question": "Ship 7?"}
    client.executions.change_status(answered, status="running", input={"said": "yes"})
    until(client, answered, "succeeded")
    assert client.executions.get(answered).output == {"said": "YES", "by": "releaser"}
    kinds = [row.type for row in client.executions.transitions.list(answered, limit=3, direction="asc")]
    assert kinds == ["init", "step", "wait", "resume", "step", "step", "init_branch", "finish_branch", "finish"]
    events = str(client.executions.transitions.stream(answered)).split("data: ")[1:]
    assert [json.loads(event)["transition"]["type"] for event in events] == kinds

    cancelled = client.executions.create(task.id, input={"version": 8}).id
    client.executions.change_status(cancelled, status="cancelled")
    until(client, cancelled, "cancelled")
    assert [found.id for found in client.executions.list(task.id)] == [cancelled, answered]


def main(countersign: str) -> None:
    with tempfile.TemporaryDirectory() as data:
        store = ["--json", "--data", data]
        issued = subprocess.check_output([countersign, "token", "create", "root", "--tier", "owner", *store])
        serve = [countersign, "serve", "--listen", "127.0.0.1:0", *store]
        with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                url = json.loads(server.stdout.readline())["url"] + "/api"
                client = julep.Julep(api_key=json.loads(issued)["token"], base_url=url)
                for scenario in (manage_agents, manage_secrets, run_tasks):
                    scenario(client)
                    print(f"test sdk::{scenario.__name__} ... ok")
                refuses(julep.PermissionDeniedError, julep.Julep(api_key="wrong", base_url=url).agents.list)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
