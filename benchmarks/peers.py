"""Each contender as two cells: one that loads it, and one that runs a turn and prints its text."""

_RUN_PYTHON = '''
def run_python(code: str) -> str:
    """Run Python."""
    return repr(eval(code))

first = [True]
def show(text): print(text, end="", flush=first.pop() if first else False)
'''
_OPENAI_AGENTS = (
    f"""
from agents import Agent, Runner, function_tool, set_default_openai_api
set_default_openai_api("chat_completions")
{_RUN_PYTHON}
agent = Agent(name="peer", model="MODEL", tools=[function_tool(run_python)])
""",
    """
async for event in Runner.run_streamed(agent, "Go", max_turns=500).stream_events():
    if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
        show(event.data.delta)
""",
)
_PYDANTIC_AI = (
    f"""
from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, UsageLimits
{_RUN_PYTHON}
agent = Agent("MODEL", tools=[run_python])

async def hear(context, events):
    async for event in events:
        if isinstance(event, PartStartEvent): show(getattr(event.part, "content", ""))
        if isinstance(event, PartDeltaEvent): show(getattr(event.delta, "content_delta", ""))
""",
    '_ = await agent.run("Go", event_stream_handler=hear, usage_limits=UsageLimits(request_limit=500))',
)
_JUPYTER_AI = ("%load_ext jupyter_ai_magic_commands", "%%ai MODEL\nGo")
_BARE_LITELLM = (
    f"""
import json, litellm
{_RUN_PYTHON}
schema = {{"type": "object", "properties": {{"code": {{"type": "string"}}}}}}
tools = [{{"type": "function", "function": {{"name": "run_python", "parameters": schema}}}}]
""",
    """
messages = [{"role": "user", "content": "Go"}]
while True:
    chunks = []
    for chunk in litellm.completion("MODEL", messages, tools=tools, stream=True):
        chunks.append(chunk)
        if chunk.choices and chunk.choices[0].delta.content: show(chunk.choices[0].delta.content)
    reply = litellm.stream_chunk_builder(chunks).choices[0].message
    messages.append(reply.model_dump(exclude_none=True))
    if not reply.tool_calls: break
    for call in reply.tool_calls:
        result = run_python(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
""",
)
_CLAUDE = "claude-sonnet-5-5"
PEERS = {
    (name, route): tuple(cell.replace("MODEL", model) for cell in cells)
    for name, route, cells, model in [
        ("openai-agents", "OpenAI", _OPENAI_AGENTS, "gpt-4o"),
        ("pydantic-ai", "OpenAI", _PYDANTIC_AI, "openai-chat:gpt-4o"),
        ("pydantic-ai", "Anthropic", _PYDANTIC_AI, f"anthropic:{_CLAUDE}"),
        ("%%ai", "OpenAI", _JUPYTER_AI, "openai/gpt-4o"),
        ("%%ai", "Anthropic", _JUPYTER_AI, f"anthropic/{_CLAUDE}"),
        ("bare litellm", "OpenAI", _BARE_LITELLM, "openai/gpt-4o"),
        ("bare litellm", "Anthropic", _BARE_LITELLM, f"anthropic/{_CLAUDE}"),
    ]
}
