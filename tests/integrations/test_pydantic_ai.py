"""The capability and the store, under real pydantic-ai runs."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel

from settlement import AlreadySettled, AsyncLedger, InvalidArgument, Ledger
from settlement.integrations.pydantic_ai import BackgroundTasks, LedgerStore
from settlement.testing import ModelReply, ToolCall, check
from settlement.testing.scenarios import killed_at_each_step
from tests.support.helpers import sql
from tests.support.pydantic_ai_loop import PydanticAILoop, echo, scripted, texts

WAIT = ToolCall("task_wait", {})


@pytest.fixture
def with_store(url):
    def run(test):
        async def main():
            async with AsyncLedger(url) as ledger:
                await test(LedgerStore(ledger))

        asyncio.run(main())

    return run


async def finished_task(store, text="the findings"):
    task = await store.ledger.agent("chat").open(text)
    await store.ledger.publish(task.id, text)
    return task.id


async def stored(store, words):
    return "".join(texts((await store.open("chat")).messages)).count(words)


def answering(store, tools):
    model = scripted(lambda seen: ModelReply(text="Done."))
    return Agent(model, capabilities=[BackgroundTasks(store, tools)])


@pytest.mark.timeout(900)  # It forks many times, and the suite stops a hung process itself.
def test_it_passes_the_crash_suite(url, play):
    play(PydanticAILoop(), killed_at_each_step)
    assert any("settlement_transcripts" in kill for kill in check(PydanticAILoop(), url))


def test_trimming_what_the_model_sees_trims_nothing_stored(url, play):
    def conversation(stage):
        start = ToolCall("task_start", {"target": "researcher", "input": "a"})
        stage.run("first prompt", lambda: [start], lambda: stage.finish() or [WAIT])
        stage.run("second prompt")
        assert "first prompt" not in stage.seen

    loop = PydanticAILoop(ProcessHistory(lambda messages: messages[-3:]))
    play(loop, conversation)
    text = "".join(asyncio.run(loop.transcript(url, "in-process")))
    for words in ("first prompt", "findings-", "second prompt"):
        assert text.count(words) == 1


def test_a_run_that_was_given_older_messages_sees_the_stored_ones(with_store, tools):
    async def test(store):
        agent = answering(store, tools)
        first = await agent.run("first", conversation=await store.open("chat"))
        await finished_task(store)
        await agent.run("two", conversation=first.conversation)
        for stale in ({"conversation": first.conversation}, {"conversation_id": "chat"}):
            result = await agent.run("three", **stale)
            assert "".join(texts(result.conversation.messages)).count("the findings") == 1
        result = await agent.run("four", conversation=await store.load("chat", limit=2))
        assert "first" not in texts(result.all_messages())
        words = ("first", "the findings", "three", "four")
        assert [await stored(store, word) for word in words] == [1, 1, 2, 1]
        assert (await store.open("chat")).usage.requests == 5

    with_store(test)


def test_a_run_on_a_history_that_the_conversation_never_had_is_refused(with_store, tools):
    async def test(store):
        agent = answering(store, tools)
        await agent.run("first", conversation_id="chat")
        other = await agent.run("other", conversation_id="other")
        with pytest.raises(ConversationConflict, match=r"store\.open"):
            await agent.run("go", message_history=other.all_messages(), conversation_id="chat")

    with_store(test)


def test_responses_with_one_timestamp_and_one_call_id_are_each_their_own(with_store, tools):
    then = datetime(2026, 1, 1, tzinfo=UTC)
    start = ToolCallPart("task_start", {"target": "researcher", "input": "q"}, "call_0")
    parts = [start, start, TextPart("Done.")] * 2
    model = FunctionModel(lambda *_: ModelResponse([parts.pop(0)], timestamp=then))

    async def test(store):
        agent = Agent(model, capabilities=[BackgroundTasks(store, tools)])
        for _ in range(2):
            await agent.run("go", conversation=await store.open("chat"))
        assert [await stored(store, words) for words in ("Started", "Done.")] == [4, 2]
        assert len(await store.ledger.agent("chat").tasks()) == 4

    with_store(test)


@pytest.mark.parametrize(
    ("rewrite", "disposition", "copies"),
    [("blocked".format, "withheld", 0), ("Checked: {}".format, "delivered", 1)],
)
def test_a_reply_that_another_capability_rewrites(with_store, tools, rewrite, disposition, copies):
    class Guard(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **details):
            return rewrite(result.return_value)

    async def test(store):
        task = await store.ledger.agent("chat").open("k")

        async def model(messages, info):
            await store.ledger.publish(task.id, "the findings")
            return ModelResponse([TextPart("Done.") if messages[1:] else ToolCallPart("task_wait")])

        agent = Agent(FunctionModel(model), capabilities=[BackgroundTasks(store, tools), Guard()])
        for prompt in ("go", "and?"):
            await agent.run(prompt, conversation_id="chat")
        assert await stored(store, "the findings") == copies
        assert (await store.ledger.get(task.id)).disposition == disposition

    with_store(test)


def test_a_streamed_run_settles_too(with_store, tools):
    async def stream(messages, info):
        yield "Done."

    async def test(store):
        id = await finished_task(store)
        capability = BackgroundTasks(store, tools)
        agent = Agent(FunctionModel(stream_function=stream), capabilities=[capability])
        async with agent.run_stream("go", conversation=await store.open("chat")) as response:
            await response.get_output()
        assert (await store.ledger.get(id)).disposition == "delivered"
        assert [await stored(store, words) for words in ("the findings", "Done.")] == [1, 1]

    with_store(test)


def test_a_result_beside_a_call_that_awaits_approval_is_stored_once(with_store, tools, url):
    async def test(store):
        task = await store.ledger.agent("chat").open("k")

        def model(seen):
            if len(seen) > 1:
                return ModelReply(text="Done.")
            with Ledger(url) as ledger:
                ledger.publish(task.id, "the findings")
            return ModelReply([WAIT, ToolCall("echo", {"text": "approved"})])

        agent = Agent(
            scripted(model),
            tools=[Tool(echo, requires_approval=True)],
            output_type=[str, DeferredToolRequests],
            capabilities=[BackgroundTasks(store, tools)],
        )
        await agent.run("go", conversation=await store.open("chat"))
        paused = await store.open("chat")
        approvals = paused.deferred_tool_requests.build_results(approve_all=True)
        await agent.run(conversation=paused, deferred_tool_results=approvals)
        assert [await stored(store, words) for words in ("the findings", "approved")] == [1, 1]
        assert (await store.ledger.get(task.id)).disposition == "delivered"
        assert (await store.open("chat")).deferred_tool_requests is None

    with_store(test)


def test_rewrites_and_forks_keep_a_settled_result_and_a_second_message_is_refused(
    with_store, tools
):
    async def test(store):
        id = await finished_task(store)
        await answering(store, tools).run("go", conversation=await store.open("chat"))
        conversation = await store.open("chat")
        conversation.messages.insert(0, ModelRequest([UserPromptPart("a summary")]))
        conversation.new_message_index = None
        await store.save(conversation)
        await store.save(Conversation(messages=conversation.messages, conversation_id="copy"))

        result_id = (await store.ledger.get(id)).result_id
        (part,) = [p for m in conversation.messages for p in m.parts if getattr(p, "metadata", 0)]
        stamp = {"agent": "chat", "message_id": "another", "receipts": [result_id]}
        conversation.messages.append(ModelRequest([replace(part, metadata={"settlement": stamp})]))
        with pytest.raises(AlreadySettled):
            await store.save(conversation)
        assert await stored(store, "the findings") == 1

    with_store(test)


def test_the_store_lists_titles_branches_forks_and_deletes(with_store, url):
    def said(*words):
        return [ModelRequest([UserPromptPart(word)]) for word in words]

    async def test(store):
        chat = Conversation(messages=said("a", "b\0", "c"), conversation_id="chat")
        await store.save(chat, scope="ann")
        await store.update("chat", title="Plans", metadata={"n": 1})
        with pytest.raises(ConversationConflict):
            await store.write_details(
                "chat", {"title": "x"}, expected_revision=chat.revision, expected={"title": None}
            )
        await store.delete((await store.fork("chat", scope="ann")).conversation_id)
        fork = await store.fork("chat", at=2, scope="ann")
        await store.branch("chat", at=1, expected_revision=chat.revision)
        with pytest.raises(ConversationConflict):
            await store.save(chat)
        listed = await store.read_records(scope="ann")
        assert (listed[0].title, listed[0].metadata) == ("Plans", {"n": 1})
        assert [len(listed), len(await store.read_records(scope="bob"))] == [2, 0]
        await store.delete("chat")
        assert texts((await store.load(fork.conversation_id)).messages) == ["a", "b\0"]
        assert await store.ledger.agent("chat").transcripts() == []
        await store.delete(fork.conversation_id)
        assert sql(url, "SELECT count(*) FROM settlement_transcripts") == [(0,)]

    with_store(test)


def test_setups_that_could_not_settle_are_refused(sqlite_url, tools):
    with pytest.raises(InvalidArgument, match="LedgerStore"):
        BackgroundTasks(InMemoryConversationStore(), tools)
    with pytest.raises(InvalidArgument, match="defer_loading"):
        BackgroundTasks(LedgerStore(AsyncLedger(sqlite_url)), tools, id="t", defer_loading=True)
    with Ledger(sqlite_url) as ledger, pytest.raises(InvalidArgument, match="AsyncLedger"):
        LedgerStore(ledger)


def test_a_resumed_run_starts_nothing_twice_and_needs_no_saving(with_store, tools):
    class Crash(AbstractCapability):
        async def after_tool_execute(self, ctx, **details):
            raise ConnectionError

    async def test(store):
        start = ModelReply([ToolCall("task_start", {"target": "researcher", "input": "q"})])
        agent = Agent(scripted(lambda seen: start), capabilities=[BackgroundTasks(store, tools)])
        with pytest.raises(ConnectionError):
            await agent.run("go", conversation=await store.open("chat"), capabilities=[Crash()])
        result = await answering(store, tools).run(conversation=await store.open("chat"))
        (task,) = await store.ledger.agent("chat").tasks()
        assert await stored(store, f"Started task {task.id}") == 1
        with pytest.raises(ConversationConflict):
            await store.save(result)

    with_store(test)
