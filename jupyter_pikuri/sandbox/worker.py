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
import pickle
import sys
import traceback
from importlib import import_module
from typing import IO, Any, NoReturn

_FILE = "<script>"
_MOST_FIGURES = 4


def _decode(source: IO[bytes]) -> Any:
    kind, size = source.readline().split()
    data = source.read(int(size))
    if kind == b"pickle":
        return pickle.loads(data)
    # A copy, because Arrow's own buffers are read-only.
    return import_module("pyarrow").ipc.open_stream(data).read_pandas().copy()


def _as_json(value: Any) -> object:
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"A {type(value).__name__} cannot leave the sandbox. Pass plain data.")


def _warm_up() -> None:
    with contextlib.suppress(ImportError):
        frame = import_module("pandas").DataFrame({"a": [1.5], "b": ["b"]})
        repr(frame.groupby("b").sum())
        import_module("pyarrow").Table.from_pandas(frame).to_pandas()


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
            plain = json.loads(json.dumps([args, kwargs], default=_as_json))
            send(call=name, args=plain[0], kwargs=plain[1])
            if (error := _decode(incoming)) is not None:
                raise RuntimeError(error)
            return _decode(incoming)

        return call

    _warm_up()
    send(ready=True)
    task = _decode(incoming)
    send(began=True)
    stage = "not copied"
    try:
        with contextlib.suppress(ValueError):  # macOS refuses it.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        namespace: dict[str, Any] = {"__name__": "__main__", "display": print} | {
            name: stub(name) for name in task["functions"]
        }
        namespace |= {name: _decode(incoming) for name in task["variables"]}
        stage = "error"
        _run(task["script"], namespace)
        send(done=True, figures=_figures())
    except BaseException as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == _FILE]
        lines = [*traceback.format_list(frames[-6:]), *traceback.format_exception_only(error)]
        clean = isinstance(error, SystemExit) and not error.code
        send(done=stage, error="" if clean else "".join(lines)[-4000:], type=type(error).__name__)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
