"""The range, direction and citation of every measure, read from catalogue.csv."""

from importlib.resources import files

import pandas as pd


def catalogue() -> pd.DataFrame:
    """List the measures under the names that result tables use.

    Returns
    -------
    pandas.DataFrame
        One row per measure: its `title` and `kind`, its range from `low` to `high`, the direction
        that is `better` (`"higher"`, `"lower"`, or another selection criterion), its `reference`,
        and the `r` function that computes the same value.

    Examples
    --------
    >>> catalogue().loc["davies_bouldin", ["low", "high", "better"]].tolist()
    [np.float64(0.0), np.float64(inf), 'lower']
    """
    with files("biocv.metrics").joinpath("catalogue.csv").open() as csv_file:
        return pd.read_csv(csv_file, index_col="name", keep_default_na=False)
