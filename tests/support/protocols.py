"""The wire formats of the stand-in provider, and what each refuses."""

import json
import re

OLLAMA_MODEL = {
    "template": "{{ .Tools }}",
    "capabilities": ["completion", "tools", "vision"],
    "model_info": {"general.architecture": "qwen3", "qwen3.context_length": 262144},
}


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def each_piece(say, encode):
    return (encode(piece) if isinstance(piece, str) else piece for piece in say.pieces)


def unpaired(turns):
    """`turns` gives the ids that each message calls and answers, and whether it only answers."""
    waiting, seen = [], set()
    for calls, answers, only_answers in turns:
        for answer in answers:
            if answer not in waiting:
                return f"the result {answer} has no call"
            waiting.remove(answer)
        if waiting and not only_answers:
            break
        if seen & set(calls) or len(set(calls)) < len(calls):
            return "a call id is used twice"
        seen.update(calls)
        waiting += calls
    return f"the calls {waiting} have no result" if waiting else None


class Protocol:
    content_type = "text/event-stream"

    def frame(self, item):
        name = f"event: {item['type']}\n" if "type" in item else ""
        return f"{name}data: {json.dumps(item, ensure_ascii=False)}\n\n"

    def error(self, fail):
        return {"error": {"message": fail.message, "type": "error", "code": fail.status}}

    def fault(self, body):
        return None


class Chat(Protocol):
    FIELDS = frozenset(["role", "content", "tool_calls", "tool_call_id", "reasoning_content"])

    def fault(self, body):
        messages = body["messages"]
        if body.get("tools") == [] or "cache_control" in json.dumps(body):
            return "an empty tool list, or a cache marker"
        for before, message in zip([{}, *messages], messages, strict=False):
            if extra := set(message) - self.FIELDS:
                return f"extra fields: {extra}"
            if message["role"] == before.get("role") != "tool":
                return "roles must alternate"
            if message["role"] == "tool" and not isinstance(message["content"], str):
                return "a tool result must be text"
            if not (message.get("content") or message.get("tool_calls")):
                return "an empty message"
            for call in message.get("tool_calls", []):
                if len(call["id"]) > 40 or not re.fullmatch(r"[\w-]+", call["function"]["name"]):
                    return "a bad call id or name"
                if not isinstance(json.loads(call["function"]["arguments"]), dict):
                    return "arguments must be an object"
        return unpaired(
            (
                [call["id"] for call in m.get("tool_calls", [])],
                [m["tool_call_id"]] if m["role"] == "tool" else [],
                m["role"] == "tool",
            )
            for m in messages
        )

    def frame(self, item):
        return "data: [DONE]\n\n" if item is None else super().frame(item)

    def parts(self, say, number):
        calls = [
            {
                "id": f"call_{number}_{at}",
                "type": "function",
                "function": {"name": name, "arguments": as_text(arguments)},
            }
            for at, (name, arguments) in enumerate(say.calls)
        ]
        finish = "length" if say.cut_off else "tool_calls" if calls else "stop"
        usage = dict(zip(("prompt_tokens", "completion_tokens"), say.tokens, strict=True))
        head = {"id": f"c{number}", "created": 1, "model": "stand-in"}
        return head, calls, finish, usage | {"total_tokens": sum(say.tokens)}

    def whole(self, say, number):
        head, calls, finish, usage = self.parts(say, number)
        message = {"role": "assistant", "content": "".join(say.pieces), "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}

    def stream(self, say, number):
        head, calls, finish, usage = self.parts(say, number)
        head["object"] = "chat.completion.chunk"

        def delta(finish=None, **fields):
            return head | {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}

        yield delta(role="assistant")
        if say.reasoning:
            yield delta(reasoning_content=say.reasoning)
        yield from each_piece(say, lambda text: delta(content=text))
        for at, call in enumerate(calls):
            name, text = call["function"].values()
            opening = {"index": at, "function": {"name": name, "arguments": text[:3]}}
            yield delta(tool_calls=[call | opening])
            yield delta(tool_calls=[{"index": at, "function": {"arguments": text[3:]}}])
        yield from (delta(finish), head | {"choices": [], "usage": usage}, None)


class Responses(Protocol):
    def fault(self, body):
        return unpaired(
            (
                [item["call_id"]] if item.get("type") == "function_call" else [],
                [item["call_id"]] if item.get("type") == "function_call_output" else [],
                item.get("role") != "user",
            )
            for item in body["input"]
        )

    def stream(self, say, number):
        head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "stand-in"}
        items = []

        def event(kind, **fields):
            return {"type": f"response.{kind}", "sequence_number": 0, **fields}

        def item(opening, deltas, closing):
            place = {"output_index": len(items)}
            yield event("output_item.added", item=opening, **place)
            yield from deltas({"item_id": opening["id"], **place})
            items.append(opening | closing)
            yield event("output_item.done", item=items[-1], **place)

        yield event("created", response=head | {"status": "in_progress", "output": []})
        if say.reasoning:
            summary = [{"type": "summary_text", "text": say.reasoning}]
            kind = "reasoning_summary_text.delta"
            yield from item(
                {"type": "reasoning", "id": f"rs_{number}", "summary": []},
                lambda at: [event(kind, delta=say.reasoning, summary_index=0, **at)],
                {"summary": summary, "encrypted_content": say.signature},
            )
        if say.pieces:
            text = "".join(piece for piece in say.pieces if isinstance(piece, str))
            content = [{"type": "output_text", "text": text, "annotations": []}]
            yield from item(
                {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []},
                lambda at: each_piece(
                    say, lambda t: event("output_text.delta", delta=t, content_index=0, **at)
                ),
                {"content": content, "status": "completed"},
            )
        for index, (name, arguments) in enumerate(say.calls):
            ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
            text = as_text(arguments)
            yield from item(
                {"type": "function_call", "name": name, "arguments": "", **ids},
                lambda at, text=text: [event("function_call_arguments.delta", delta=text, **at)],
                {"arguments": text, "status": "completed"},
            )
        usage = dict(zip(("input_tokens", "output_tokens"), say.tokens, strict=True))
        status = "incomplete" if say.cut_off else "completed"
        why = {"incomplete_details": {"reason": "max_output_tokens"}} if say.cut_off else {}
        end = {
            "status": status,
            "output": items,
            "usage": usage | {"total_tokens": sum(say.tokens)},
        }
        yield event(status, response=head | end | why)


class Anthropic(Protocol):
    def error(self, fail):
        return {"type": "error", "error": {"type": "api_error", "message": fail.message}}

    def fault(self, body):
        if json.dumps(body).count('"cache_control"') > 4:
            return "more than four cache markers"
        contents = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
        if any(b["type"] == "text" and not b["text"].strip() for c in contents for b in c):
            return "an empty text block"
        return unpaired(
            (
                [block["id"] for block in blocks if block["type"] == "tool_use"],
                [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
                False,
            )
            for blocks in contents
        )

    def whole(self, say, number):
        usage = dict(zip(("input_tokens", "output_tokens"), say.tokens, strict=True))
        head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m"}
        content = [{"type": "text", "text": "".join(say.pieces)}]
        return head | {"content": content, "stop_reason": "end_turn", "usage": usage}

    def stream(self, say, number):
        usage = {"input_tokens": say.tokens[0], "output_tokens": 1}
        message = {"id": f"msg_{number}", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | {"type": "message", "model": "m"}}
        blocks = []
        if say.reasoning:
            deltas = [
                {"type": "thinking_delta", "thinking": say.reasoning},
                {"type": "signature_delta", "signature": say.signature},
            ]
            blocks.append(({"type": "thinking", "thinking": ""}, deltas))
        if say.pieces:
            deltas = each_piece(say, lambda text: {"type": "text_delta", "text": text})
            blocks.append(({"type": "text", "text": ""}, deltas))
        for at, (name, arguments) in enumerate(say.calls):
            use = {"type": "tool_use", "id": f"toolu_{number}_{at}", "name": name, "input": {}}
            blocks.append((use, [{"type": "input_json_delta", "partial_json": as_text(arguments)}]))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                event = {"type": "content_block_delta", "index": index, "delta": delta}
                yield event if isinstance(delta, dict) else delta
            yield {"type": "content_block_stop", "index": index}
        stop = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
        usage = {"output_tokens": say.tokens[1]}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}


class Gemini(Protocol):
    def stream(self, say, number):
        def parts(*parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}]}

        if say.reasoning:
            yield parts({"text": say.reasoning, "thought": True})
        yield from each_piece(say, lambda text: parts({"text": text}))
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in say.calls]
        if calls and say.signature:
            calls[0]["thoughtSignature"] = say.signature
        usage = dict(zip(("promptTokenCount", "candidatesTokenCount"), say.tokens, strict=True))
        last = parts(*calls or [{"text": ""}], finishReason="MAX_TOKENS" if say.cut_off else "STOP")
        yield last | {"usageMetadata": usage | {"totalTokenCount": sum(say.tokens)}}


class Ollama(Protocol):
    content_type = "application/x-ndjson"

    def frame(self, item):
        return json.dumps(item) + "\n"

    def error(self, fail):
        return {"error": fail.message}

    def stream(self, say, number):
        def line(**fields):
            message = {"role": "assistant", "content": "", **fields}
            return {
                "model": "m",
                "created_at": "2027-01-01T00:00:00Z",
                "message": message,
                "done": False,
            }

        if say.reasoning:
            yield line(thinking=say.reasoning)
        yield from each_piece(say, lambda text: line(content=text))
        for name, arguments in say.calls:
            yield line(tool_calls=[{"function": {"name": name, "arguments": arguments}}])
        usage = dict(zip(("prompt_eval_count", "eval_count"), say.tokens, strict=True))
        yield line() | usage | {"done": True, "done_reason": "length" if say.cut_off else "stop"}


def for_path(path):
    by_mark = {
        "/messages": Anthropic,
        "/responses": Responses,
        "enerateContent": Gemini,
        "/api/chat": Ollama,
    }
    return next((protocol for mark, protocol in by_mark.items() if mark in path), Chat)()
