"""Write the table in docs/settings.md from the settings' declarations."""

import re
from pathlib import Path

from jupyter_pikuri.settings import DECLARED


def row(name: str, default: object, meaning: str) -> str:
    spelled = str(default).lower() if isinstance(default, bool) else default
    return f"| `{name}` | {'' if default in (None, ()) else f'`{spelled}`'} | {meaning} |\n"


PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
TABLE = "| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(
    row(name, declared.default, declared.metadata["help"]) for name, declared in DECLARED.items()
)

if __name__ == "__main__":
    text = re.sub(r"^\| Setting \|.*\n(\|.*\n)+", lambda _: TABLE, PAGE.read_text(), flags=re.M)
    PAGE.write_text(text)
