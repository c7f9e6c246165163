"""Runs one script and exits. It is run as a script itself, so it imports nothing of ours.

It reads values on stdin, writes JSON lines to stdout, and sends all that is printed to stderr.
"""

import ast
import base64
import contextlib
import io
import json
import linecache
import os
import sys
import traceback
from importlib import import_module
from typing import IO, Any, NoReturn

_FILE = "<script>"
_MOST_FIGURES = 4


def encode(value: Any) -> bytes:
    """A line that gives the kind and the size, then the value. Nothing is ever pickled."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    kind, data, facts = f"{library}.{name}", io.BytesIO(), {}
    if kind in ("pandas.DataFrame", "pandas.Series", "polars.DataFrame", "pyarrow.Table"):
        arrow = import_module("pyarrow")
        if kind == "pandas.Series":
            value, facts = value.to_frame("values"), {"name": value.name}
        table = (
            arrow.Table.from_pandas(value)
            if library == "pandas"
            else value.to_arrow()
            if library == "polars"
            else value
        )
        with arrow.ipc.new_stream(data, table.schema) as writer:
            writer.write_table(table)
    elif kind == "numpy.ndarray":
        import_module("numpy").save(data, value, allow_pickle=False)
    else:
        value = value.item() if library == "numpy" else value
        if not _same(json.loads(text := json.dumps(value)), value):
            raise TypeError("JSON would change it")
        kind, data = "json", io.BytesIO(text.encode())
    return json.dumps([kind, data.getbuffer().nbytes, facts]).encode() + b"\n" + data.getvalue()


def _same(copy: Any, value: Any) -> bool:
    """Tuples may become lists, but keys may not become text."""
    if isinstance(value, dict):
        return list(copy) == list(value) and all(map(_same, copy.values(), value.values()))
    return not isinstance(value, list | tuple) or all(map(_same, copy, value))


def _decode(source: IO[bytes]) -> Any:
    kind, size, facts = json.loads(source.readline())
    data = source.read(size)
    if kind == "json":
        return json.loads(data)
    if kind == "numpy.ndarray":
        return import_module("numpy").load(io.BytesIO(data), allow_pickle=False)
    table = import_module("pyarrow").ipc.open_stream(data).read_all()
    if kind == "pandas.Series":
        return table.to_pandas()["values"].copy().rename(facts["name"])
    if kind == "pandas.DataFrame":
        return table.to_pandas().copy()  # Arrow's own buffers are read-only.
    return import_module("polars").from_arrow(table) if kind == "polars.DataFrame" else table


def _warm_up() -> None:
    with contextlib.suppress(ImportError):
        frame = import_module("pandas").DataFrame({"a": [1.5], "b": ["b"]})
        repr(frame.groupby("b").sum())
        _decode(io.BytesIO(encode(frame)))


def _run(script: str, namespace: dict[str, Any]) -> None:
    linecache.cache[_FILE] = (len(script), None, script.splitlines(True), _FILE)
    tree = ast.parse(script, _FILE)
    last = tree.body[-1] if tree.body else None
    shown = ast.Expression(last.value) if isinstance(last, ast.Expr) else None
    exec(compile(ast.Module(tree.body[: -1 if shown else None], []), _FILE, "exec"), namespace)
    if shown and (value := eval(compile(shown, _FILE, "eval"), namespace)) is not None:
        print(repr(value))


def _figures() -> list[str]:
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    pictures = []
    for number in pyplot.get_fignums()[-_MOST_FIGURES:] if pyplot else ():
        pyplot.figure(number).savefig(file := io.BytesIO(), format="png")
        pictures.append(base64.b64encode(file.getvalue()).decode())
    return pictures


def main(memory: int) -> NoReturn:
    import resource

    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(**message: object) -> None:
        print(json.dumps(message), file=outgoing, flush=True)

    def stub(name: str) -> Any:
        def call(*args: object, **kwargs: object) -> Any:
            plain = json.loads(json.dumps([args, kwargs], default=lambda value: value.tolist()))
            send(call=name, args=plain[0], kwargs=plain[1])
            if (error := _decode(incoming)) is not None:
                raise RuntimeError(error)
            return _decode(incoming)

        return call

    _warm_up()
    send(ready=True)
    task = _decode(incoming)
    try:
        with contextlib.suppress(ValueError):  # macOS refuses it.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        namespace = {"__name__": "__main__"} | {name: stub(name) for name in task["functions"]}
        namespace |= {name: _decode(incoming) for name in task["variables"]}
        _run(task["script"], namespace)
        send(done=True, figures=_figures())
    except BaseException as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == _FILE]
        lines = [*traceback.format_list(frames[-6:]), *traceback.format_exception_only(error)]
        clean = isinstance(error, SystemExit) and not error.code
        send(done=True, error="" if clean else "".join(lines)[-4000:], type=type(error).__name__)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
