BEGIN TRANSACTION;
CREATE TABLE entries (turn integer not null references turns on delete cascade, body text not null);
INSERT INTO "entries" VALUES(1,'{"event": "TurnStarted", "agent_id": "agent", "prompt": "Add a cell", "model": "scripted"}');
INSERT INTO "entries" VALUES(1,'{"event": "Retrying", "agent_id": "agent", "text": "Busy. Retry 1 of 4 in 0.0 s.", "delay": 0}');
INSERT INTO "entries" VALUES(1,'{"event": "ReasoningDelta", "agent_id": "agent", "text": "Thinking"}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "user", "content": "Add a cell"}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "", "pikuri_model": "scripted", "tool_calls": [{"id": "d302b6e1c", "function": {"name": "insert_cell", "arguments": "{\"source\": \"x = 1\"}"}, "type": "function"}]}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 10, "output_tokens": 37, "cached_tokens": 0, "cost": 0.5, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolRequested", "agent_id": "agent", "call_id": "d302b6e1c", "name": "insert_cell", "arguments": {"source": "x = 1"}, "proposal": {"code": "x = 1", "language": "python", "lasting": false, "before": null, "cell_id": "c1", "question": "Allow this call?", "amendable": false, "recalled": false, "harmless": false}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolStarted", "agent_id": "agent", "call_id": "d302b6e1c", "amended": null}');
INSERT INTO "entries" VALUES(1,'{"event": "Changed", "agent_id": "agent", "change": {"kind": "insert", "id": "c1", "source": "x = 1"}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "tool", "tool_call_id": "d302b6e1c", "content": "Added"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ToolFinished", "agent_id": "agent", "step": {"id": "d302b6e1c", "name": "insert_cell", "arguments": {"source": "x = 1"}, "status": "ok", "result": "Added", "seconds": 9.240799954568502e-05}, "outputs": [{"output_type": "stream", "name": "stdout", "text": "Added"}]}');
INSERT INTO "entries" VALUES(1,'{"event": "Steered", "agent_id": "agent", "text": "In euros"}');
INSERT INTO "entries" VALUES(1,'{"event": "TextDelta", "agent_id": "agent", "text": "Done"}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "user", "content": "<steering>\nIn euros\n</steering>"}}');
INSERT INTO "entries" VALUES(1,'{"message": {"role": "assistant", "content": "Done", "pikuri_model": "scripted"}}');
INSERT INTO "entries" VALUES(1,'{"event": "ReplyFinished", "agent_id": "agent", "model": "scripted", "usage": {"input_tokens": 94, "output_tokens": 14, "cached_tokens": 0, "cost": 0.5, "calls": 1, "broken_calls": 0}, "context_window": null}');
INSERT INTO "entries" VALUES(1,'{"event": "TurnFinished", "agent_id": "agent", "result": {"text": "Done", "status": "done", "steps": [{"id": "d302b6e1c", "name": "insert_cell", "arguments": {"source": "x = 1"}, "status": "ok", "result": "Added", "seconds": 9.240799954568502e-05}], "usage": {"input_tokens": 104, "output_tokens": 51, "cached_tokens": 0, "cost": 1.0, "calls": 2, "broken_calls": 0}, "reason": ""}, "kept": true}');
INSERT INTO "entries" VALUES(1,'{"facts": {"key": "c0"}}');
CREATE TABLE notebooks (id text primary key, path text not null, cell_ids text not null);
INSERT INTO "notebooks" VALUES('notebook','"a.ipynb"','["c0"]');
CREATE TABLE turns (
    number integer primary key autoincrement,
    id text not null,
    notebook text not null,
    name text not null,
    started real not null,
    position integer,
    retired integer not null default 0
);
INSERT INTO "turns" VALUES(1,'6397200c4290','notebook','default',1.79890228681549334526e+09,NULL,0);
CREATE INDEX notebooks_by_path on notebooks (path);
CREATE INDEX turns_by_conversation on turns (notebook, name, retired);
CREATE INDEX entries_by_turn on entries (turn)
;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turns',1);
COMMIT;
PRAGMA user_version = 1;
