"""A hand-written agent loop with a background subagent. Lines that end in `# +` are the addition.

python plain_loop.py              # offline, with a scripted model
python plain_loop.py gpt-6.1-sol  # any model behind the OpenAI client
"""

import json
import sys

from settlement import Ledger, Worker  # +
from settlement.integrations.tools import TaskTools  # +

MODEL = sys.argv[1] if len(sys.argv) > 1 else None
tools = TaskTools({"researcher": "Finds facts."}, max_attempts=3)  # +


def complete(messages, **options):
    from openai import OpenAI

    answer = OpenAI().chat.completions.create(model=MODEL, messages=messages, **options)
    return answer.choices[0].message.model_dump(exclude_none=True)


def scripted(messages, **options):
    if "</task_result>" in (messages[-1]["content"] or ""):
        return {"role": "assistant", "content": "It is Canberra."}
    start = ("task_start", {"target": "researcher", "input": "The capital of Australia?"})
    name, arguments = start if messages[-1]["role"] == "user" else ("task_wait", {})
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": "call_1", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def research(question, attempt):
    return complete([{"role": "user", "content": question}])["content"] if MODEL else "Canberra"


def chat(run, prompt):
    ask = complete if MODEL else scripted
    messages = run.messages()  # +

    def store(message, receipts=()):
        run.store(message, receipts)  # +
        messages.append(message)

    def answer_calls():
        """Run the calls of the model's last message that have no answer yet."""
        place = max([n for n, m in enumerate(messages) if m["role"] == "assistant"], default=None)
        calls = [] if place is None else messages[place].get("tool_calls", [])
        for call in calls[len(messages) - 1 - (place or 0) :]:
            tool, arguments = call["function"]["name"], call["function"]["arguments"]
            reply = run.call(tool, arguments, key=f"message {len(messages)}")  # +
            message = {"role": "tool", "tool_call_id": call["id"], "content": reply.text}
            store(message, reply.receipts)  # +
        return calls

    answer_calls()  # Those that a crash cut short.
    store({"role": "user", "content": prompt})
    while True:
        if late := run.late():  # +
            store({"role": "user", "content": late.text}, late.receipts)  # +
        store(said := ask(messages, tools=tools.for_openai()))  # +
        if not answer_calls():
            run.finish(said["content"])  # +
            return said["content"]


with Ledger("agents.db") as ledger, Worker(ledger, {"researcher": research}):  # +
    with tools.run(ledger, "plain") as run:  # +
        print(chat(run, "Have the researcher find Australia's capital, and wait for it."))
    assert {task.disposition for task in ledger.agent("plain").tasks()} == {"delivered"}
