"""The main table: every kind of work beside its fastest peer, in one run."""

import argparse

from benchmarks import decisions, postgres, simulation, workload
from benchmarks.timing import interleave, show
from tests.postgres_server import find_programs


def simulated(n: int, rounds: int) -> list[list[str]]:
    cases = workload.cases(100 * n, "mixed")
    contenders = {
        "ours": simulation.ours(cases),
        "py_trees": simulation.peer("py_trees", cases[:n]),
        "bonsai-bt": simulation.peer("bonsai", cases[: 20 * n]),
    }
    rates, _ = interleave(contenders, rounds)
    ours = rates.pop("ours")
    targets = {"py_trees": ("10×", ""), "bonsai-bt": ("", "2×")}
    return [
        [
            "simulate, one core",
            f"{ours:,.0f}/s",
            f"{name} {rate:,.0f}/s",
            f"{ours / rate:.1f}×",
            *targets[name],
        ]
        for name, rate in rates.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000, help="for one call each")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = decisions.measure(options.cases, options.rounds, list(decisions.PEERS))
    rows += simulated(options.cases, options.rounds)
    if find_programs():
        rows += postgres.measure(options.cases, options.rounds)
    else:
        print("PostgreSQL is not installed, so its rows are left out.")
    show(f"The loan workload, median of {options.rounds} rounds", decisions.HEADER, rows)


main()
