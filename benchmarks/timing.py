"""Wall-clock measurement, and tables that print each row as soon as it is measured."""

import time
from functools import partial
from statistics import median

_MIN_COLUMN_WIDTH = 12


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median_seconds(function, repeat_count=1, warmup_count=0):
    seconds = [measure_seconds(function) for _ in range(warmup_count + repeat_count)]
    return median(seconds[warmup_count:])


def make_timer(function):
    """Returns a function that calls `function` and returns the elapsed seconds."""
    return partial(measure_seconds, function)


def measure_round_robin(timers, round_count=7, budget_seconds=2.5):
    """Returns each timer's median. They alternate, so that a change of load affects them alike.

    Args:
        timers: By name, functions that return seconds, or None on failure.
        round_count: The maximum number of calls to each.
        budget_seconds: A timer is not called again once its total exceeds this, or it has failed.
    """
    samples = {name: [] for name in timers}
    for _ in range(round_count):
        for name, seconds in samples.items():
            if None not in seconds and sum(seconds) <= budget_seconds:
                seconds.append(timers[name]())
    return {name: None if None in seconds else median(seconds) for name, seconds in samples.items()}


def print_rows(header, rows):
    """Prints a Markdown table, flushing after each item of the iterable `rows`."""
    widths = [max(_MIN_COLUMN_WIDTH, len(title)) for title in header]

    def print_row(cells):
        padded = (str(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)

    print_row(header)
    print_row("-" * width for width in widths)
    for row in rows:
        print_row(row)
    print(flush=True)
