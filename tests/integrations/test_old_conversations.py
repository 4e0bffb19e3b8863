"""Conversations that were stored under format 1, in the adapters' and LangGraph's own tables."""

import shlex
import shutil
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from settlement import AsyncLedger, Ledger, UsageError
from settlement.integrations.langgraph import LedgerSaver, settling
from settlement.integrations.pydantic_ai import LedgerStore
from tests.formats.make import CIPHER
from tests.support.cli import in_process
from tests.support.frameworks import LangGraph, OpenAIAgents, PydanticAI
from tests.support.helpers import is_postgres, sql
from tests.support.histories import OTHER_KEY, cipher
from tests.support.scene import TOOLS

SAMPLES = Path(__file__).parents[1] / "formats" / "1"
FRAMEWORKS = [PydanticAI, OpenAIAgents, LangGraph]


@pytest.fixture(autouse=True)
def sample(url):
    if is_postgres(url):
        sql(url, (SAMPLES / "conversations.sql").read_text())
    else:
        shutil.copyfile(SAMPLES / "conversations.sqlite", url)


@asynccontextmanager
async def opened(framework, url, provider, schema="a"):
    options = {"schema": schema} if is_postgres(url) else {"cipher": CIPHER}
    async with AsyncLedger(url, **options) as ledger, AsyncExitStack() as stack:
        assistant = framework(ledger, TOOLS, provider)
        await stack.enter_async_context(assistant.client)
        if framework is LangGraph:
            kind = AsyncPostgresSaver if is_postgres(url) else AsyncSqliteSaver
            saver = await stack.enter_async_context(kind.from_conn_string(url))
            assistant.graph = assistant.graph.copy({"checkpointer": settling(saver, ledger)})
        yield assistant


def only_ledger(url):
    if is_postgres(url):
        sql(url, "DROP SCHEMA b CASCADE")


async def test_they_go_on_and_leave_nothing_behind(url, provider):
    only_ledger(url)
    for framework in FRAMEWORKS:
        async with opened(framework, url, provider) as assistant:
            for sort, findings in (("tasks", 1), ("plain", 0)):
                await assistant.run("New question.", f"{framework.__name__}-{sort}")
                words = "Old question", "old findings", "Old answer", "New question"
                assert [provider.sent()[-1].count(some) for some in words] == [1, findings, 1, 1]
            assert (await assistant.ledger.audit.verify()).problems == []
    assert sql(url, "SELECT count(*) FROM checkpoints") == [(0,)]
    for table in ("settlement_pydantic_entries", "settlement_openai_items"):
        with pytest.raises(Exception, match=table):
            sql(url, f"SELECT 1 FROM {table}")
    if not is_postgres(url):
        assert b"old findings" not in Path(url).read_bytes()


def threads_left(url):
    tables = ["checkpoint_blobs", "checkpoint_writes"] if is_postgres(url) else ["writes"]
    query = " UNION ".join(f"SELECT thread_id FROM {table}" for table in ["checkpoints", *tables])
    return {thread for (thread,) in sql(url, query)}


@pytest.mark.parametrize("has_key", [True, False], ids=["with the key", "without"])
def test_forget_removes_a_thread_that_was_never_used_again(url, has_key):
    only_ledger(url)
    options = {"schema": "a"} if is_postgres(url) else {"cipher": CIPHER if has_key else None}
    with Ledger(url, **options) as ledger:
        assert ledger.admin.forget("LangGraph-tasks").agents == 1
        assert threads_left(url) == {"LangGraph-plain"}
        assert ledger.agent("LangGraph-tasks").transcripts() == []
        assert ledger.admin.forget("LangGraph-plain").agents == 1
    assert threads_left(url) == set()


def test_a_ledger_that_was_not_upgraded_leaves_langgraphs_tables_alone(url):
    if is_postgres(url):
        sql(url, "DROP SCHEMA a, b CASCADE")
    else:
        ours = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'settlement%'"
        for (table,) in sql(url, ours):
            sql(url, f"DROP TABLE {table}")
    with Ledger(url) as ledger:
        assert ledger.admin.forget("LangGraph-plain").agents == 0
    assert threads_left(url) == {"LangGraph-tasks", "LangGraph-plain"}


async def test_a_thread_that_used_tasks_is_under_the_cipher_before_it_is_used_again(url):
    only_ledger(url)
    kind, name = AsyncPostgresSaver if is_postgres(url) else AsyncSqliteSaver, "LangGraph-tasks"
    async with kind.from_conn_string(url) as stock:
        before = [found async for found in stock.alist({"configurable": {"thread_id": name}})]
    options = {"schema": "a"} if is_postgres(url) else {"cipher": CIPHER}
    async with AsyncLedger(url, **options) as ledger:
        await ledger.admin.rekey(cipher(OTHER_KEY))
        assert threads_left(url) == {"LangGraph-plain"}
        assert [found async for found in LedgerSaver(ledger).alist(None)] == before
        await LedgerSaver(ledger).adelete_thread(name)
        assert await ledger.agent(name).transcripts() == []


async def test_a_fork_keeps_its_title_scope_and_branches(url, provider):
    only_ledger(url)
    async with opened(PydanticAI, url, provider) as assistant:
        store = LedgerStore(assistant.ledger)
        (fork,) = await store.list_conversations(scope="ann")
        latest = [record.conversation_id for record in await store.list_conversations(limit=2)]
        assert [fork.title, latest] == ["Plans", ["fork", "PydanticAI-plain"]]
        await store.delete("PydanticAI-tasks")
        assert await assistant.stored("fork") == "Old question."
        await store.branch("fork", from_entry=fork.branches[0], expected_revision=fork.revision)
        assert "old findings" in await assistant.stored("fork")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_in_shared_tables_its_tasks_or_an_operator_say_whose_one_is(url, provider, framework):
    with_tasks, plain = f"{framework.__name__}-tasks", f"{framework.__name__}-plain"
    async with opened(framework, url, provider, "b") as b, opened(framework, url, provider) as a:
        assert await b.stored(with_tasks) == ""
        assert "old findings" in await a.stored(with_tasks)
        for tenant in (a, b):
            with pytest.raises(UsageError, match="settlement adopt") as refusal:
                await tenant.run("Hello.", plain)
        command = shlex.split(str(refusal.value).partition("with: settlement")[2])
        assert in_process(*[{"URL": url, "SCHEMA": "b"}.get(w, w) for w in command]).code == 0
        assert ["Old answer" in await tenant.stored(plain) for tenant in (b, a)] == [True, False]
