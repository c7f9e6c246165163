"""How well and how quickly memory finds a fact.

glossary.tsv is model-written and model-labelled: each row has a fact, and a question that needs it.
"""

import csv
import random
import statistics
import time
from itertools import accumulate
from pathlib import Path

from setting import private_home
from support.provider import Provider

from jupyter_pikuri import SemanticMemory
from jupyter_pikuri.models.embedder import Embedder

with Path(__file__).with_name("glossary.tsv").open(encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file, delimiter="\t"))


def recall(memory: SemanticMemory) -> None:
    for row in ROWS:
        memory.remember(row["key"], row["fact"])
    for name, embed in (("keywords", None), ("fused with embeddings", Embedder())):
        found = [
            [entry.key for entry in memory.search(row["question"], embed=embed)] for row in ROWS
        ]
        hits = sum(row["key"].casefold() in keys for row, keys in zip(ROWS, found, strict=True))
        print(f"recall@5, {name}: {hits} of {len(ROWS)}")


def speed(memory: SemanticMemory, size: int) -> None:
    """Words follow Zipf's law, so a query has some that are in most entries."""
    dice, words = random.Random(0), [f"w{number}" for number in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length: int, most: int = len(words)) -> str:
        return " ".join(dice.choices(words[:most], cum_weights=weights[:most], k=length))

    for number in range(size):
        memory.remember(f"key{number}", text(30))
    for name, most in (("usual words", len(words)), ("only the commonest words", 10)):
        times = []
        for query in (text(12, most) for _ in range(100)):
            started = time.perf_counter()
            assert memory.search(query)
            times.append(1000 * (time.perf_counter() - started))
        print(
            f"{size:>7,} entries, {name}: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"
        )


with private_home(Provider()) as folder:
    recall(SemanticMemory(folder / "glossary.sqlite"))
    for entries in (10_000, 100_000):
        speed(SemanticMemory(folder / f"{entries}.sqlite"), entries)
