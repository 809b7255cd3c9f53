"""Runs the recipes of docs/workloads.md as they are written, against a scripted server."""

import json
import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, cli, write
from scripted_server import delta, scripted_server

pytestmark = pytest.mark.slow


@pytest.fixture
def server(store):
    with scripted_server() as server:
        server.bodies = []
        yield server


def follow_recipe(server, heading, reply_to):
    """Save a recipe's files, run its commands, and return its rows and what each command printed.

    `reply_to` gives the chunks of the reply to a request's body and its last message.
    """
    page = (ROOT / "docs/workloads.md").read_text()
    recipe = page.partition(f"\n## {heading}")[2].partition("\n## ")[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", recipe, re.DOTALL))
    name = re.search(r"as\s`(\w+)\.jsonl`", recipe)[1]
    write(f"experiments/{name}.jsonl", blocks["json"])
    experiment = blocks["yaml"].replace("http://127.0.0.1:8080/v1", server.url)
    write(f"experiments/{name}.yaml", experiment)

    def answer(body):
        server.bodies.append(body)
        thinking = [delta(reasoning_content="Let me see.")] if thinks(body) else []
        return [*thinking, *reply_to(body, body["messages"][-1]["content"])]

    server.answer = answer
    lines = blocks["sh"].splitlines()
    outputs = [cli(*shlex.split(line, comments=True)[1:]).out for line in lines]
    runs = json.loads(cli("compare", name, "--json").out)["runs"]
    return runs, outputs


def thinks(body):
    return body.get("chat_template_kwargs", {}).get("enable_thinking", False)


def test_support_questions(server, page):
    def reply_to(body, message):
        if "reference" in message:  # It is the judge.
            return [delta("No" if "Sorry" in message else "Yes", "stop")]
        return [delta("In 5 days.\n\nQ: Anything else?" if thinks(body) else "Sorry.", "stop")]

    runs, _ = follow_recipe(server, "Support questions", reply_to)
    assert [run["accuracy"]["value"] for run in runs] == [1, 0]
    deployed_messages = [
        {
            "role": "system",
            "content": "Answer from this passage: Refunds reach a card in 5 working days.",
        },
        {"role": "user", "content": "I returned my kettle."},
        {"role": "assistant", "content": "It arrived today."},
        {"role": "user", "content": "When do I get my money?"},
    ]
    bodies = [body for body in server.bodies if body["messages"] == deployed_messages]
    assert bodies and not any(body.get("stop") for body in bodies)

    page.goto(f"{Path('reports/support/report.html').resolve().as_uri()}#search=kettle")
    page.wait_for_selector(".turn mark")
    assert page.locator("article").count() == 1
    assert page.locator("article > details > summary").all_inner_texts()[:2] == [
        "context",
        "2 earlier turns",
    ]


def test_a_form(server):
    def reply_to(body, message):
        seller = {"city": "Leeds" if thinks(body) else "York", "name": "Brook Tools"}
        form = json.dumps({"seller": seller, "paid": True, "total": 86.5, "number": 114})
        return [delta(f"Here it is:\n```json\n{form}\n```", "stop")]

    runs, (ran, compared, _) = follow_recipe(server, "A form", reply_to)
    assert ran.splitlines()[-1].startswith(("- Use ", "- Cannot tell which setting to use."))
    assert [run["accuracy"]["value"] for run in runs] == [0.5, 0]
    assert [run["measures"]["right_fields"]["value"] for run in runs] == [0.5, 0.4]
    assert re.search(r"seller\.city +50\.0%.* 0\.0%", compared)


def test_a_tool_call(server):
    def reply_to(body, message):
        if "Bergen" not in message and thinks(body):
            return [delta("You are welcome.", "stop")]
        function = {"name": "get_weather", "arguments": '{"city": "Bergen"}'}
        return [delta(tool_calls=[{"index": 0, "function": function}]), delta(finish="tool_calls")]

    runs, _ = follow_recipe(server, "A tool call", reply_to)
    assert [run["accuracy"]["value"] for run in runs] == [1, 0.5]
    assert runs[1]["accuracy_by_field"]["arguments.city"]["value"] == 1
