"""Write the kept file of the current format: `python -m tests.storage.regenerate`.

Once a format is released, its file must stay as it is: it stands for the files that users hold.
"""

from pathlib import Path

import bayesglm as bg
from bayesglm.storage.container import VERSION
from tests import zoo

if __name__ == "__main__":
    path = Path(__file__).with_name(f"format_{VERSION}.nc")
    fit = bg.brm(
        bg.bf(
            "zcount ~ scale(x) + f + s(z, k = 4) + mo(dose) + (x|h)", "zi ~ poly(z, 2) + (1|plot)"
        ),
        zoo.table(),
        "zero_inflated_poisson",
        bg.prior("gamma(2, 1)", "sd", group="plot", dpar="zi", on="precision"),
        chains=2,
        draws=20,
        seed=1,
    )
    fit.save(path)
    fit.fitted(zoo.table().head(5)).to_csv(path.with_suffix(".csv"))
