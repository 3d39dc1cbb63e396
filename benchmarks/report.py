"""Turn `results.json` into the tables and the plot that docs/speed.md shows."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.cases import ROOT, SUITES
from benchmarks.peers import PEERS

RESULTS = Path(__file__).parent / "results.json"
PAGE = ROOT / "docs/speed.md"
NAMES = {"brms": "brms", "rstanarm": "rstanarm", "bambi": "Bambi"}
CONVERGED = 1.05
# In posterior sds. The tools' default priors differ, which moves a mean by up to 0.3.
MOST_GAP = 0.5

type Results = dict[str, dict[str, Any]]


def rate(result: dict[str, Any] | None) -> float:
    return result["ess"] / result["second"] if result and result["status"] == "ok" else np.nan


def lead(ours: dict[str, Any] | None, theirs: dict[str, Any] | None) -> float:
    """NaN beside chains that disagree, since the ratio would be as large as they are stuck."""
    converged = theirs and theirs.get("rhat", np.inf) <= CONVERGED
    return rate(ours) / rate(theirs) if converged else np.nan


def cell(result: dict[str, Any] | None) -> str:
    if not result:
        return "not run"
    if result["status"] != "ok":
        return {"capped": f"over {result['cap']:g} s"}.get(result["status"], result["status"])
    value = rate(result)
    return f"{value:,.{0 if value >= 10 else 1}f}" + "†" * (result["rhat"] > CONVERGED)


def gap(tools: Results) -> float:
    """The largest gap in a coefficient's mean from the first peer that converged, in its sds."""
    ours = np.array(tools["stanli"]["coefficients"])
    for peer in (tools.get(name, {}) for name in PEERS):
        if peer.get("rhat", np.inf) <= CONVERGED and len(peer["coefficients"]) == len(ours):
            means, sds = np.array(peer["coefficients"]).T
            return float(np.max(np.abs(ours[:, 0] - means) / sds))
    return np.nan


def faults(results: Results) -> list[str]:
    """The cases that bayesglm did not fit, or whose posterior disagrees with a peer's."""
    found = []
    for name, tools in ((name, tools) for name, tools in results.items() if "stanli" in tools):
        if (status := tools["stanli"]["status"]) != "ok":
            found.append(f"{name}: {status}")
        elif (distance := gap(tools)) > MOST_GAP:
            found.append(f"{name}: a coefficient is {distance:.1f} sds from a peer's")
    return found


def ratios(results: Results, suite: str) -> pd.DataFrame:
    rows = {}
    for case in SUITES[suite]:
        tools = results.get(case.name, {})
        if tools.get("stanli", {}).get("status") != "ok":
            continue
        peers = [tools.get(name) for name in PEERS]
        firsts = [peer["first"] for peer in peers if peer and "first" in peer]
        rows[case.name] = {NAMES[name]: cell(tools.get(name)) for name in PEERS} | {
            "bayesglm": cell(tools["stanli"]),
            "× best peer": rate(tools["stanli"]) / pd.Series(map(rate, peers)).max(),
            "× first fit": min(firsts, default=np.nan) / tools["stanli"]["first"],
            "CmdStan × brms": lead(tools.get("cmdstan"), tools.get("brms")),
            "gap (sd)": gap(tools),
        }
    return pd.DataFrame.from_dict(rows, orient="index").dropna(axis=1, how="all")


def markdown(table: pd.DataFrame, first: str = "Case") -> str:
    def text(value: Any) -> str:
        if isinstance(value, str):
            return value
        return (
            "" if np.isnan(value) else f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"
        )

    lines = [[first, *table.columns], [":--", *["--:"] * table.shape[1]]]
    lines += [[str(name), *map(text, row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def with_means(table: pd.DataFrame) -> pd.DataFrame:
    means = np.exp(np.log(table.filter(like="×")).mean())
    return pd.concat([table, means.to_frame("**Geometric mean**").T])


def publish(name: str, text: str) -> None:
    """Replace what stands between the page's two marks for `name`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n\n{text}\n\n{end}{rest.partition(end)[2]}")
    print(text, end="\n\n")


def plot(tables: dict[str, pd.DataFrame]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    titles = {"tuned": "Tuned on", "held_out": "Not tuned on", "kinds": "Other families and terms"}
    for axes, (suite, title) in zip(
        figure.subplots(1, 3, sharex=True), titles.items(), strict=True
    ):
        values = tables[suite].get("× best peer", pd.Series(dtype=float)).dropna().sort_values()
        axes.barh(values.index, values - 1, left=1, color="#31688e")
        axes.axvline(20, color="0.3", linestyle=":")
        axes.set(xscale="log", title=title, xticks=[1, 2, 20, 200], xticklabels=[1, 2, 20, 200])
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Effective draws per second, as a multiple of the best peer's")
    figure.savefig(ROOT / "docs/images/speed.png", dpi=110)


def main() -> None:
    results = json.loads(RESULTS.read_text())
    tables = {suite: ratios(results, suite) for suite in SUITES}
    for suite, table in tables.items():
        if len(table):
            publish(suite, markdown(with_means(table) if len(table) > 1 else table))
    plot(tables)


if __name__ == "__main__":
    main()
