"""A hand-written agent loop with a background subagent. Lines that end in `# +` are the addition.

python plain_loop.py              # offline, with a scripted model
python plain_loop.py gpt-6.1-sol  # any model behind the OpenAI client
"""

import json
import sys
from uuid import uuid4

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


def chat(ledger, name, prompt):
    ask = complete if MODEL else scripted
    tasks = tools.bind(ledger.agent(name))  # +
    with ledger.transaction() as conn:
        conn.execute("CREATE TABLE IF NOT EXISTS messages (chat, id, message)")
        query = "SELECT id, message FROM messages WHERE chat = ? ORDER BY rowid"
        history = {id: json.loads(message) for id, message in conn.execute(query, [name])}

    def store(*entries):
        with ledger.transaction() as conn:
            for message, receipts in entries:
                id = uuid4().hex
                tasks.admit(receipts, message_id=id, conn=conn)  # +
                row = name, id, json.dumps(message)
                conn.execute("INSERT INTO messages VALUES (?, ?, ?)", row)
                history[id] = message

    def run_calls():
        id, last = next(reversed(history.items()), (None, {}))
        answers = []
        for call in last.get("tool_calls", []):
            tool, arguments = call["function"]["name"], call["function"]["arguments"]
            reply = tasks.call(tool, arguments, key=f"{id}:{call['id']}")  # +
            message = {"role": "tool", "tool_call_id": call["id"], "content": reply.text}
            answers.append((message, reply.receipts))  # +
        store(*answers)
        return answers

    run_calls()  # Those that a crash left with no answer.
    store(({"role": "user", "content": prompt}, []))
    while True:
        if late := tasks.late():  # +
            store(({"role": "user", "content": late.text}, late.receipts))  # +
        said = ask(list(history.values()), tools=tools.for_openai())  # +
        store((said, []))
        if not run_calls():
            return said["content"]


with Ledger("agents.db") as ledger, Worker(ledger, {"researcher": research}):  # +
    print(chat(ledger, "plain", "Have the researcher find Australia's capital, and wait for it."))
    assert {task.disposition for task in ledger.agent("plain").tasks()} == {"delivered"}
