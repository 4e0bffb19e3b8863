"""One assistant, built on each framework as its page says, and talking to a `Provider`.

Beside the task tools it has `deploy`, which needs approval, and `consult`, which runs an inner
agent on the model `inner`. With `hands_off`, it can pass the chat to the model `expert`.
"""

import ssl

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from settlement.integrations import langgraph, openai_agents, pydantic_ai as settling_pydantic

PAUSED = object()
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading certificates would take most of the time.


def client(provider):
    http = openai.DefaultAsyncHttpxClient(verify=_TLS, trust_env=False)
    return openai.AsyncOpenAI(base_url=provider.url, api_key="-", max_retries=0, http_client=http)


def deploy() -> str:
    """Deploys."""
    return "deployed"


class Assistant:
    """`run` returns the reply, or `PAUSED`; `stored` gives the text of the stored messages."""

    def __init__(self, ledger, tools, provider, *, hands_off=False):
        self.ledger, self.tools, self.client = ledger, tools, client(provider)
        self.hands_off = hands_off
        self.build()


class PydanticAI(Assistant):
    def build(self):
        def model(name):
            return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=self.client))

        def transfer_to_expert() -> None:
            """Hands over. With pydantic-ai, the application then runs the next agent."""

        async def consult(input: str) -> str:
            inner = pydantic_ai.Agent(model("inner"), capabilities=[tasks])
            return (await inner.run("Help.")).output

        self.store = settling_pydantic.LedgerStore(self.ledger)
        tasks = settling_pydantic.BackgroundTasks(self.store, self.tools)
        handoff = [pydantic_ai.ToolOutput(transfer_to_expert, name="transfer_to_expert")]
        self.agent = pydantic_ai.Agent(
            model("lead"),
            tools=[pydantic_ai.Tool(deploy, requires_approval=True), consult],
            output_type=[str, pydantic_ai.DeferredToolRequests, *handoff * self.hands_off],
            capabilities=[tasks],
        )
        self.expert = pydantic_ai.Agent(model("expert"), capabilities=[tasks])

    async def run(self, prompt=None, name="chat", *, stream=False, **options):
        conversation = await self.store.open(name)
        if stream:
            async with self.agent.run_stream(prompt, conversation=conversation) as response:
                pieces = [piece async for piece in response.stream_text(delta=True)]
            return "".join(pieces)
        result = await self.agent.run(prompt, conversation=conversation, **options)
        if result.output is None:
            result = await self.expert.run(conversation=await self.store.open(name))
        return result.output if isinstance(result.output, str) else PAUSED

    async def approve(self):
        requests = (await self.store.open("chat")).deferred_tool_requests
        return await self.run(deferred_tool_results=requests.build_results(approve_all=True))

    async def stored(self, name="chat"):
        parts = [p for message in (await self.store.open(name)).messages for p in message.parts]
        return "\n".join(str(getattr(part, "content", "")) for part in parts)


class OpenAIAgents(Assistant):
    def build(self):
        self.sessions = {}

    def agent(self, name):
        if name not in self.sessions:
            self.sessions[name] = openai_agents.LedgerSession(name, self.ledger, self.tools)
        session = self.sessions[name]
        lead, inner, expert = [
            agents.Agent(
                m, model=agents.OpenAIResponsesModel(m, self.client), tools=[*session.tools]
            )
            for m in ("lead", "inner", "expert")
        ]
        lead.tools += [agents.function_tool(deploy, needs_approval=True)]
        lead.tools += [inner.as_tool("consult", "Asks.", input_builder=lambda _: "Help.")]
        lead.handoffs = [expert] * self.hands_off
        return session, lead

    async def run(self, prompt=None, name="chat", *, stream=False):
        session, agent = self.agent(name)
        if stream:
            events = [event async for event in session.run_streamed(agent, prompt).stream_events()]
            raw = [event.data for event in events if event.type == "raw_response_event"]
            return "".join(e.delta for e in raw if e.type == "response.output_text.delta")
        return self._outcome(await session.run(agent, prompt))

    async def approve(self):
        self.sessions.clear()  # As in another process.
        session, agent = self.agent("chat")
        state = await agents.RunState.from_string(agent, self.state)
        state.approve(state.get_interruptions()[0])
        return self._outcome(await session.run(agent, state))

    def _outcome(self, result):
        if result.interruptions:
            self.state = result.to_state().to_string()
        return PAUSED if result.interruptions else result.final_output

    async def stored(self, name="chat"):
        items = await self.agent(name)[0].get_items()
        return "\n".join(str(item.get("output") or item.get("content") or "") for item in items)


class CreateAgent(Assistant):
    """LangChain's `create_agent`, with the middleware."""

    RESUME = Command(resume={"decisions": [{"type": "approve"}]})

    def model(self, name):
        completions = self.client.chat.completions
        clients = {"async_client": completions, "root_async_client": self.client}
        return ChatOpenAI(model=name, api_key="-", client=object(), **clients)

    def loop(self, name, tools):
        approval = HumanInTheLoopMiddleware({"deploy": True})
        middleware = [self.tasks.middleware, approval]
        return create_agent(self.model(name), [deploy, *tools], middleware=middleware)

    def build(self):
        @tool
        async def consult(input: str) -> str:
            """Asks."""
            return (await inner.ainvoke({"messages": ["Help."]}))["messages"][-1].text

        @tool
        def transfer_to_expert(runtime: ToolRuntime) -> Command:
            """Hands over."""
            answer = ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)
            update = {"messages": [*runtime.state["messages"], answer]}
            return Command(goto="expert", update=update, graph=Command.PARENT)

        self.tasks = langgraph.BackgroundTasks(self.tools)
        inner, graph = self.loop("inner", []), self.loop("lead", [consult, transfer_to_expert])
        if self.hands_off:
            both = StateGraph(MessagesState).add_node("lead", graph).add_edge(START, "lead")
            graph = both.add_node("expert", self.loop("expert", [])).compile()
        self.unattached = graph.copy({"checkpointer": langgraph.LedgerSaver(self.ledger)})
        self.graph = self.tasks.attach(self.unattached)

    async def run(self, prompt=None, name="chat", *, stream=False):
        input = {"messages": [("user", prompt)]} if isinstance(prompt, str) else prompt
        config = {"configurable": {"thread_id": name}}
        if stream:
            chunks = [c async for c, _ in self.graph.astream(input, config, stream_mode="messages")]
            return "".join(chunk.text for chunk in chunks if chunk.type == "AIMessageChunk")
        state = await self.graph.ainvoke(input, config)
        return PAUSED if "__interrupt__" in state else state["messages"][-1].text

    async def approve(self):
        self.build()
        return await self.run(self.RESUME)

    async def stored(self, name="chat"):
        state = await self.graph.aget_state({"configurable": {"thread_id": name}})
        return "\n".join(message.text for message in state.values.get("messages", ()))


class LangGraph(CreateAgent):
    """A graph of its own, with the node for late results."""

    RESUME = Command(resume=True)

    def loop(self, name, tools):
        @tool("deploy")
        def approved_deploy() -> str:
            """Deploys."""
            return interrupt("Sure?") and deploy()

        tools = [*self.tasks.tools, approved_deploy, *tools]
        model = self.model(name).bind_tools(tools)

        async def ask(state):
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode(tools))
        graph.add_node("late", self.tasks.late_results).add_edge(START, "late")
        graph.add_edge("late", "ask").add_edge("tools", "late")
        return graph.add_conditional_edges("ask", tools_condition).compile()


class PlainLoop(Assistant):
    def build(self):
        pass

    async def run(self, prompt=None, name="chat"):
        async with self.tools.run(self.ledger, name, prompted=bool(prompt)) as run:
            messages = await run.messages()

            async def store(message, receipts=()):
                await run.store(message, receipts)
                messages.append(message)

            async def answer(call, text, receipts=()):
                await store({"role": "tool", "tool_call_id": call["id"], "content": text}, receipts)

            if calls := messages and messages[-1].get("tool_calls"):
                keys = [f"{len(messages)}:{n}" for n in range(len(calls))]
                for call, text in zip(calls, await run.unanswered(keys), strict=True):
                    await answer(call, text)
            if prompt:
                await store({"role": "user", "content": prompt})
            while True:
                if late := await run.late():
                    await store({"role": "user", "content": late.text}, late.receipts)
                if messages[-1]["role"] == "assistant":
                    await run.finish(messages[-1]["content"])
                    return messages[-1]["content"]
                said = await self.client.chat.completions.create(model="lead", messages=messages)
                await store(said.choices[0].message.model_dump(exclude_none=True))
                step = len(messages)
                if not (calls := messages[-1].get("tool_calls")):
                    await run.finish(messages[-1]["content"])
                    return messages[-1]["content"]
                for n, call in enumerate(calls):
                    asked = call["function"]
                    reply = await run.call(asked["name"], asked["arguments"], key=f"{step}:{n}")
                    await answer(call, reply.text, reply.receipts)

    async def stored(self, name="chat"):
        entries = await self.ledger.agent(name).transcript().read()
        return "\n".join(entry.value.get("content", "") for entry in entries)


FRAMEWORKS = [PydanticAI, OpenAIAgents, CreateAgent, LangGraph]
