import io
import shlex

import pandas as pd
from typer.testing import CliRunner

from hbprior.cli import app


def run(line, status=0, **options):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))
