"""Seeded input files for the standard jobs."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MB = 2**20
_SEED = 3
_VOCABULARY_SIZE = 400_000
_MAX_WORD_LENGTH = 10
_WORDS_PER_LINE = 12
_LINES_PER_BATCH = 20_000
_CUSTOMER_COUNT = 1_000_000
_ORDER_COUNT = 16_000_000
_ORDERS_PER_BATCH = 500_000
_REQUESTS_PER_FILE = 1_800_000


def write_text(directory: Path, file_count: int, size_bytes: int) -> None:
    """Write files of `size_bytes` each: 12 words a line, by Zipf(1.05) from random words."""
    random = np.random.default_rng(_SEED)
    # One row for each word, padded with zeros, which are removed once the words are sampled.
    width = _MAX_WORD_LENGTH + 1
    words = random.integers(ord("a"), ord("z") + 1, (_VOCABULARY_SIZE, width), dtype=np.uint8)
    words[np.arange(width) >= random.integers(2, width, (_VOCABULARY_SIZE, 1))] = 0
    words[:, -1] = ord(" ")
    sample_ranks = _create_zipf_sampler(random, _VOCABULARY_SIZE, 1.05)
    for number in range(file_count):
        with (directory / f"part-{number:02}.txt").open("wb") as file:
            while (remaining_bytes := size_bytes - file.tell()) > 0:
                lines = words[sample_ranks(_LINES_PER_BATCH * _WORDS_PER_LINE)]
                lines[_WORDS_PER_LINE - 1 :: _WORDS_PER_LINE, -1] = ord("\n")
                text = lines[lines != 0].tobytes()
                last_newline = text.index(b"\n", min(remaining_bytes, len(text)) - 1)
                file.write(text[: last_newline + 1])


def write_customers(directory: Path) -> None:
    """Write rows of customer and region."""
    regions = np.random.default_rng(_SEED).integers(0, 200, _CUSTOMER_COUNT)
    rows = _format_rows((np.arange(_CUSTOMER_COUNT), 7), (regions, 3))
    (directory / "customers.tsv").write_bytes(rows)


def write_orders(directory: Path) -> None:
    """Write rows of customer, month, product and cents. One customer has a quarter of them."""
    random = np.random.default_rng(_SEED)
    sample_customers = _create_zipf_sampler(random, _CUSTOMER_COUNT, 1.3)
    with (directory / "orders.tsv").open("wb") as file:
        for _ in range(_ORDER_COUNT // _ORDERS_PER_BATCH):
            months = random.integers(1, 13, _ORDERS_PER_BATCH)
            products = random.integers(1, 10**8, _ORDERS_PER_BATCH)
            cents = random.integers(1, 10**5, _ORDERS_PER_BATCH)
            customers = sample_customers(_ORDERS_PER_BATCH)
            file.write(_format_rows((customers, 7), (months, 2), (products, 8), (cents, 5)))


def write_web_logs(directory: Path) -> None:
    """Write four gzipped files of visitor, second of the day, URL and user agent."""
    random = np.random.default_rng(_SEED)
    sample_pages = _create_zipf_sampler(random, 50_000, 1.1)
    agents = [f"Mozilla/5.0 (X11; Linux x86_64) Browser/{version}.0" for version in range(90, 139)]
    agents.append("Mozilla/5.0 (compatible; Examplebot/2.1)")
    for number in range(4):
        columns = (
            random.integers(0, 400_000, _REQUESTS_PER_FILE),
            np.sort(random.integers(0, 86_400, _REQUESTS_PER_FILE)),
            sample_pages(_REQUESTS_PER_FILE),
            random.integers(0, 2**40, _REQUESTS_PER_FILE),
            random.integers(0, len(agents), _REQUESTS_PER_FILE),
        )
        text = "".join(
            f"{visitor:06}\t{time_s:05}\t/products/{page}?ref={token:x}\t{agents[agent]}\n"
            for visitor, time_s, page, token, agent in np.column_stack(columns).tolist()
        )
        (directory / f"part-{number}.gz").write_bytes(gzip.compress(text.encode(), 1, mtime=0))


def write_pairs(directory: Path, scale: int = 1) -> None:
    """Write two integers a line, in three files of different sizes."""
    random = np.random.default_rng(0)
    for number, line_count in enumerate((4_000_000, 2_500_000, 1_500_000)):
        pairs = random.integers(0, (50_000, 10**9), (scale * line_count, 2)).tolist()
        text = "".join(f"{key} {value}\n" for key, value in pairs)
        (directory / f"part-{number}").write_text(text)


def _create_zipf_sampler(
    random: np.random.Generator, rank_count: int, exponent: float
) -> Callable[[int], NDArray[np.intp]]:
    cumulative = np.cumsum(np.arange(1, rank_count + 1) ** -exponent)
    return lambda count: np.searchsorted(cumulative, random.random(count) * cumulative[-1])


def _format_rows(*columns: tuple[NDArray[np.int64], int]) -> bytes:
    """Return tab-separated lines. Each column is its values and their width in digits."""
    cells = []
    for values, width in columns:
        digits = values[:, None] // 10 ** np.arange(width)[::-1] % 10 + ord("0")
        cells += [digits.astype(np.uint8), np.full((len(values), 1), ord("\t"), np.uint8)]
    cells[-1][:] = ord("\n")
    return np.hstack(cells).tobytes()
