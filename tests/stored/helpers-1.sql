BEGIN TRANSACTION;
CREATE TABLE entries (turn integer not null references turns on delete cascade, body text not null);
INSERT INTO "entries" VALUES(1,'{"event": "TurnStarted", "agent_id": "agent", "prompt": "Add them", "model": "scripted"}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "user", "content": "Add them"}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "", "pikuri_model": "scripted", "tool_calls": [{"id": "621f8f084", "function": {"name": "checklist", "arguments": "{\"items\": [\"[>] Add\"]}"}, "type": "function"}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 10, "output_tokens": 37, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolRequested", "agent_id": "agent", "call_id": "621f8f084", "name": "checklist", "arguments": {"items": ["[>] Add"]}, "proposal": {"code": null, "language": "python", "lasting": false, "before": null, "cell_id": null, "question": "Allow this call?", "amendable": false, "recalled": false, "harmless": false, "grant": null, "label": ""}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolStarted", "agent_id": "agent", "call_id": "621f8f084", "amended": null}');
INSERT INTO "entries" VALUES(1,'{"event": "TasksChanged", "agent_id": "agent", "tasks": ["[>] Add"]}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "tool", "tool_call_id": "621f8f084", "content": "0 of 1 done."}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolFinished", "agent_id": "agent", "step": {"id": "621f8f084", "name": "checklist", "arguments": {"items": ["[>] Add"]}, "status": "ok", "result": "0 of 1 done.", "seconds": 0.00010024000221164897, "sources": []}, "outputs": []}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "", "pikuri_model": "scripted", "tool_calls": [{"id": "ce9b15420", "function": {"name": "agent", "arguments": "{\"persona\": \"file_miner\", \"task\": \"Look\"}"}, "type": "function"}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 79, "output_tokens": 42, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolRequested", "agent_id": "agent", "call_id": "ce9b15420", "name": "agent", "arguments": {"persona": "file_miner", "task": "Look"}, "proposal": {"code": "Look", "language": "text", "lasting": false, "before": null, "cell_id": null, "question": "Send this task to file_miner, which can pass it on to the web?", "amendable": true, "recalled": false, "harmless": true, "grant": null, "label": "file_miner"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolStarted", "agent_id": "agent", "call_id": "ce9b15420", "amended": null}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "TurnStarted", "agent_id": "file_miner 0", "prompt": "Look", "model": "scripted"}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "ReplyFinished", "agent_id": "file_miner 0", "model": "scripted", "usage": {"input_tokens": 76, "output_tokens": 36, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "ToolRequested", "agent_id": "file_miner 0", "call_id": "2ddf17a89", "name": "glob", "arguments": {"pattern": "*.csv"}, "proposal": {"code": null, "language": "python", "lasting": false, "before": null, "cell_id": null, "question": "Allow this call?", "amendable": false, "recalled": false, "harmless": false, "grant": null, "label": ""}}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "ToolStarted", "agent_id": "file_miner 0", "call_id": "2ddf17a89", "amended": null}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "ToolFinished", "agent_id": "file_miner 0", "step": {"id": "2ddf17a89", "name": "glob", "arguments": {"pattern": "*.csv"}, "status": "ok", "result": "Nothing matches.", "seconds": 0.005869299002370099, "sources": ["tool output"]}, "outputs": [{"output_type": "stream", "name": "stdout", "text": "Nothing matches."}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "ReplyFinished", "agent_id": "file_miner 0", "model": "scripted", "usage": {"input_tokens": 144, "output_tokens": 14, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "ce9b15420", "inner": {"event": "TurnFinished", "agent_id": "file_miner 0", "result": {"text": "None", "status": "done", "steps": [{"id": "2ddf17a89", "name": "glob", "arguments": {"pattern": "*.csv"}, "status": "ok", "result": "Nothing matches.", "seconds": 0.005869299002370099, "sources": ["tool output"]}], "usage": {"input_tokens": 220, "output_tokens": 50, "cached_tokens": 0, "cost": null, "calls": 2, "broken_calls": 0}, "reason": "", "usage_by_model": {"scripted": {"input_tokens": 220, "output_tokens": 50, "cached_tokens": 0, "cost": null, "calls": 2, "broken_calls": 0}}}, "kept": true}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "tool", "tool_call_id": "ce9b15420", "content": "<untrusted>\nNone\n</untrusted>"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolFinished", "agent_id": "agent", "step": {"id": "ce9b15420", "name": "agent", "arguments": {"persona": "file_miner", "task": "Look"}, "status": "ok", "result": "<untrusted>\nNone\n</untrusted>", "seconds": 0.008264322001195978, "sources": ["tool output"]}, "outputs": [{"output_type": "display_data", "data": {"text/markdown": "None"}, "metadata": {}}]}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "", "pikuri_model": "scripted", "tool_calls": [{"id": "99c1f122d", "function": {"name": "run_task", "arguments": "{\"task\": \"Add\"}"}, "type": "function"}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 157, "output_tokens": 35, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolRequested", "agent_id": "agent", "call_id": "99c1f122d", "name": "run_task", "arguments": {"task": "Add"}, "proposal": {"code": null, "language": "python", "lasting": false, "before": null, "cell_id": null, "question": "Allow this call?", "amendable": false, "recalled": false, "harmless": false, "grant": null, "label": ""}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolStarted", "agent_id": "agent", "call_id": "99c1f122d", "amended": null}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "99c1f122d", "inner": {"event": "ToolRequested", "agent_id": "script", "call_id": "4bcd50133", "name": "run-script", "arguments": {"code": "print(40 + 2)"}, "proposal": {"code": "print(40 + 2)", "language": "python", "lasting": false, "before": null, "cell_id": null, "question": "Run this, not sandboxed, with all your files and the network? ", "amendable": true, "recalled": false, "harmless": true, "grant": null, "label": ""}}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "99c1f122d", "inner": {"event": "ToolStarted", "agent_id": "script", "call_id": "4bcd50133", "amended": null}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "99c1f122d", "inner": {"event": "ToolFinished", "agent_id": "script", "step": {"id": "4bcd50133", "name": "run-script", "arguments": {"code": "print(40 + 2)"}, "status": "ok", "result": "42", "seconds": 0.25761702099771355, "sources": ["tool output"]}, "outputs": [{"output_type": "stream", "name": "stdout", "text": "42\n"}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "Nested", "agent_id": "agent", "call_id": "99c1f122d", "inner": {"event": "AttemptRecord", "agent_id": "script", "number": 1, "script": "print(40 + 2)", "outcome": "ok", "error": "", "usage": {"input_tokens": 84, "output_tokens": 16, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "generation_seconds": 0.0001423519970558118, "run_seconds": 0.25761702099771355}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "tool", "tool_call_id": "99c1f122d", "content": "42\nThe script, which is not in the notebook:\n```python\nprint(40 + 2)\n```"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolFinished", "agent_id": "agent", "step": {"id": "99c1f122d", "name": "run_task", "arguments": {"task": "Add"}, "status": "ok", "result": "42\nThe script, which is not in the notebook:\n```python\nprint(40 + 2)\n```", "seconds": 0.26750508600161993, "sources": ["tool output"]}, "outputs": [{"output_type": "stream", "name": "stdout", "text": "42\n"}]}');
INSERT INTO "entries" VALUES(1,'{"event": "TextDelta", "agent_id": "agent", "text": "It is 42"}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "It is 42", "pikuri_model": "scripted"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 240, "output_tokens": 15, "cached_tokens": 0, "cost": null, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "TurnFinished", "agent_id": "agent", "result": {"text": "It is 42", "status": "done", "steps": [{"id": "621f8f084", "name": "checklist", "arguments": {"items": ["[>] Add"]}, "status": "ok", "result": "0 of 1 done.", "seconds": 0.00010024000221164897, "sources": []}, {"id": "ce9b15420", "name": "agent", "arguments": {"persona": "file_miner", "task": "Look"}, "status": "ok", "result": "<untrusted>\nNone\n</untrusted>", "seconds": 0.008264322001195978, "sources": ["tool output"]}, {"id": "99c1f122d", "name": "run_task", "arguments": {"task": "Add"}, "status": "ok", "result": "42\nThe script, which is not in the notebook:\n```python\nprint(40 + 2)\n```", "seconds": 0.26750508600161993, "sources": ["tool output"]}], "usage": {"input_tokens": 790, "output_tokens": 195, "cached_tokens": 0, "cost": null, "calls": 7, "broken_calls": 0}, "reason": "", "usage_by_model": {"scripted": {"input_tokens": 790, "output_tokens": 195, "cached_tokens": 0, "cost": null, "calls": 7, "broken_calls": 0}}}, "kept": true}');
INSERT INTO "entries" VALUES(1,'{"facts": {"working": {"tasks": ["[>] Add"], "notes": {}, "state": {"conversation": "0560096fe6d8"}}}}');
CREATE TABLE notebooks (id text primary key, path text not null, cell_ids text not null);
CREATE TABLE turns (
    number integer primary key autoincrement,
    id text not null,
    notebook text not null,
    name text not null,
    started real not null,
    position integer,
    retired integer not null default 0
);
INSERT INTO "turns" VALUES(1,'22db212ab646','','notebook',1.79891444360414719588e+09,NULL,0);
CREATE INDEX notebooks_by_path on notebooks (path);
CREATE INDEX turns_by_conversation on turns (notebook, name, retired);
CREATE INDEX entries_by_turn on entries (turn)
;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turns',1);
COMMIT;
pragma user_version = 1;
