import argparse
import re
import subprocess
from pathlib import Path

import jmespath
import pytest
import yaml

from poolproof.cli import probe
from poolproof.history.result import Result
from poolproof.live.exposition import write_metrics
from support.needs import needs

DEPLOY = Path(__file__).parents[2] / "deploy"


@needs("promtool")
@pytest.mark.parametrize("task", ["check rules alerts.yaml", "test rules alerts.test.yaml"])
def test_promtool_accepts_the_rules(task):
    ran = subprocess.run(["promtool", *task.split()], cwd=DEPLOY, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_rules_use_only_metrics_that_the_probe_exports(tmp_path):
    used = set(re.findall(r"poolproof_(\w+)", (DEPLOY / "alerts.yaml").read_text()))
    write_metrics(Result("probe", measures=dict.fromkeys(used, 1)), {}, tmp_path / "probe.prom")
    assert used <= set(re.findall(r"(?m)^poolproof_(\w+)", (tmp_path / "probe.prom").read_text()))


@pytest.mark.parametrize(
    ("file", "path"),
    [("job.yaml", "spec"), ("analysis-template.yaml", "spec.metrics[0].provider.job.spec")],
)
def test_each_job_runs_a_valid_probe_once(file, path):
    text = (DEPLOY / file).read_text().replace("{{args.url}}", "http://canary/products/1")
    job = jmespath.search(path, yaml.safe_load(text))
    command, *arguments = job["template"]["spec"]["containers"][0]["args"]
    parser = argparse.ArgumentParser()
    probe.add_arguments(parser)
    settings = probe.read_settings(parser.parse_args(arguments))

    assert command == "probe"
    assert settings.window < job["activeDeadlineSeconds"]
    assert (job["backoffLimit"], job["template"]["spec"]["restartPolicy"]) == (0, "Never")
