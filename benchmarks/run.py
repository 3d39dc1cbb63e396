"""Time bayesglm beside brms, rstanarm and Bambi: `python -m benchmarks.run`."""

import argparse
import json

from benchmarks import peers, report
from benchmarks.cases import SUITES
from benchmarks.measure import measure
from benchmarks.report import RESULTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=list(SUITES))
    parser.add_argument("--tools", nargs="+", default=[*peers.PEERS, *peers.ENGINES])
    parser.add_argument("--cases", nargs="+", help="only the cases with these names")
    parser.add_argument("--cap", type=float, default=120, help="seconds allowed for one fit")
    parser.add_argument("--resume", action="store_true", help="keep what is already measured")
    options = parser.parse_args()
    peers.install()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for suite in options.suites:
        for case in SUITES[suite]:
            if options.cases and case.name not in options.cases:
                continue
            for tool in options.tools:
                if options.resume and tool in results.get(case.name, {}):
                    continue
                # Compiling takes most of a run's time, so CmdStan runs the main suite alone.
                if tool == "cmdstan" and suite != "tuned":
                    continue
                result = measure(case, tool, options.cap) | {"cap": options.cap}
                results.setdefault(case.name, {})[tool] = result
                print(case.name, tool, {**result, "coefficients": ...}, flush=True)
                lines = (
                    f"{json.dumps(name)}: {json.dumps(tools)}" for name, tools in results.items()
                )
                RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    report.main()
    raise SystemExit("\n".join(report.faults(results)) or 0)


if __name__ == "__main__":
    main()
