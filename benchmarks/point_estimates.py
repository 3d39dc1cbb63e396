"""Time a whole posterior beside the point estimates of lme4, glmmTMB and GPBoost.

Run it as `python -m benchmarks.point_estimates`. It fails if a posterior disagrees with them.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from benchmarks import peers
from benchmarks.measure import CHAINS, SKIP, run_worker
from benchmarks.multilevel_designs import DESIGNS, Design
from benchmarks.report import publish

OURS, RIVALS = "stanli", ("lme4", "glmmTMB")
TITLES = {"stanli": "bayesglm", "cmdstan": "bayesglm on CmdStan", "gpboost": "GPBoost"}
TITLES["laplace"] = "with `laplace`"
# How far an estimate may lie from the posterior mean: in its sds, or as a share of it. An sd gets
# more room, since its posterior is skewed and the Laplace approximation makes it too small.
ROOM = {"b": (0.5, 0.02), "sd": (3.0, 0.15)}
LEAST_ESS = 1000

type Results = dict[str, dict[str, Any]]


def measure(design: Design, table: pd.DataFrame, tool: str, cap: float) -> dict[str, Any]:
    """The seconds for one fit in a new process, and its estimates under brms's names."""
    if tool in ("gpboost", "laplace") and not design.factors:
        return {"status": "not run"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "data.csv", index=False)
        job = {"tool": tool, "formula": design.formula, "family": design.family, "link": None}
        job |= {"others": [], "factors": design.factors, "cores": len(os.sched_getaffinity(0))}
        job |= {"data": str(folder / "data.csv"), "draws": str(folder / "draws.csv"), "skip": SKIP}
        (folder / "job.json").write_text(json.dumps(job))
        status, seconds = run_worker(tool, folder, cap)
        if status != "ok":
            return {"status": status, "cap": cap}
        # A point estimate is written as one draw.
        draws = pd.read_csv(folder / "draws.csv")
    result = {"status": status, "seconds": seconds[-1], "estimates": draws.mean().to_dict()}
    if tool in peers.OURS:
        ess = array_stats.ess(draws.to_numpy().T.reshape(draws.shape[1], CHAINS, -1)).min()
        result |= {"first": seconds[0], "ess": float(ess), "sds": draws.std().to_dict()}
    return result


def disagreements(tools: dict[str, Any]) -> list[str]:
    """The parameters whose posterior is near no tool's estimate. One tool may fail to converge."""
    points = [tools.get(name, {}).get("estimates") for name in peers.POINT_ESTIMATES]
    found = []
    for engine in peers.OURS:
        ours = tools.get(engine, {})
        for name, mean in ours.get("estimates", {}).items():
            if (kind := name.partition("_")[0]) in ROOM and any(points):
                room = max(ROOM[kind][0] * ours["sds"][name], ROOM[kind][1] * abs(mean))
                if min(abs(point[name] - mean) for point in points if point) > room:
                    found.append(f"{name} on {engine}")
    return found


def speed(tools: dict[str, Any]) -> float:
    """Ours, as a multiple of the quicker rival's. A rival that passed the cap counts as the cap."""
    rivals = [tools[name] for name in RIVALS if name in tools]
    times = [one.get("seconds") or one["cap"] for one in rivals if one["status"] != "failed"]
    return min(times, default=np.nan) / tools.get(OURS, {}).get("seconds", np.nan)


def cell(result: dict[str, Any]) -> str:
    if result["status"] == "capped":
        return f"over {result['cap']:g}"
    return (
        f"{result['seconds']:.{1 if result['seconds'] >= 1 else 2}f}"
        if result["status"] == "ok"
        else result["status"]
    )


def markdown(results: Results, tools: list[str]) -> str:
    titles = [TITLES.get(tool, tool) for tool in tools]
    rows = [["Design", *titles, "least bulk ESS", "× quicker of lme4 and glmmTMB"]]
    rows.append([":--", *("--:" for _ in rows[0][1:])])
    for name, own in results.items():
        ess = own.get(OURS, {}).get("ess", np.nan)
        rows.append([name, *(cell(own[t]) for t in tools), f"{ess:,.0f}", f"{speed(own):.2f}"])
    mean = np.exp(np.mean(np.log([speed(own) for own in results.values()])))
    rows.append(["**Geometric mean**", *("" for _ in rows[0][2:]), f"{mean:.2f}"])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def faults(results: Results) -> list[str]:
    found = []
    for design, tools in results.items():
        found += [f"{design}: {name} disagrees" for name in disagreements(tools)]
        for engine in set(peers.OURS) & set(tools):
            if tools[engine]["status"] == "not run":
                continue
            if tools[engine]["status"] != "ok":
                found.append(f"{design}: {engine} {tools[engine]['status']}")
            elif tools[engine]["ess"] < LEAST_ESS:
                found.append(f"{design}: the bulk ESS on {engine} is {tools[engine]['ess']:.0f}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    usual = [*peers.POINT_ESTIMATES, OURS, "laplace"]
    parser.add_argument("--tools", nargs="+", default=usual, choices=[*usual, "cmdstan"])
    parser.add_argument("--cap", type=float, default=120, help="seconds allowed for one fit")
    parser.add_argument("--share", type=float, default=1, help="of each design's full size")
    default = Path(__file__).with_suffix(".json")
    parser.add_argument(
        "--out", type=Path, default=default, help="with another, docs/speed.md is left alone"
    )
    options = parser.parse_args()
    peers.install_point_estimates(options.tools)
    results: Results = {}
    for name in options.designs:
        table, results[name] = DESIGNS[name].table(options.share), {}
        for tool in options.tools:
            results[name][tool] = measure(DESIGNS[name], table, tool, options.cap)
            print(name, tool, cell(results[name][tool]), flush=True)
        lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in results.items())
        options.out.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    text = markdown(results, options.tools).strip()
    if options.out == default:
        publish("point_estimates", text)
    else:
        print(text)
    raise SystemExit("\n".join(faults(results)) or 0)


if __name__ == "__main__":
    main()
