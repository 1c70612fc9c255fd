import re

import torch


def test_doctor_prints_the_settings_timings_and_versions(run_cli):
    exit_code, stdout = run_cli("doctor", "--precision", "float32")
    assert not exit_code
    assert re.search(r"precision +\| float32 +\| set by the user", stdout)
    assert re.search(r"then in \d+ ms", stdout)
    assert f"torch {torch.__version__.split('+')[0]}" in stdout
