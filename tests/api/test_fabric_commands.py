import json
import shutil
import subprocess
import sys

import pytest

import tightcut

from harness import REPOSITORY, command


@pytest.fixture
def call(monkeypatch, tmp_path):
    """Run a command line in this process, beside the examples."""
    shutil.copytree(REPOSITORY / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line):
        done = command(*line.split())
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    ("line", "words", "keys"),
    [
        ("topology", "gb200-nvl72:N", {}),
        ("topology topology.conf --host dgx-h100", "gpu-01/gpu0", {"ranks": 64, "parts": 1}),
        ("topology mesh:3 --remove-link gpu0,gpu1", "2 parts", {"parts": 2}),
        ("bound cables.csv --set-link node4,leaf2=600Gbps", "node4", {"bound": "100"}),
        ("bound switch:2 --host topo.txt --link-rate 1", "host0", {"bound": "12"}),
        ("explain cables.csv", "1 link 2 times as fast", {"status": "optimal", "algbw": "200/3"}),
        ("failures cables.csv", "cut off", {"bound": "200/3"}),
        ("upgrade cables.csv --budget 400 --candidates offers.csv", "+100%", {"cost": "400"}),
        ("efficiency dgx-h100 --log all_reduce.log", "77.8% of the proved optimum", {}),
        ("rails --gpus 1024 --domain 8 --radix 64", "11.2%", {"gpus": 1024}),
    ],
)
def test_text_and_json(line, words, keys, call):
    status, output, _ = call(line)
    assert (status, words in output) == (0, True), output
    assert json.loads(call(f"{line} --json")[1]).items() >= keys.items()


def test_an_upgrade_writes_its_fabric_and_its_model(call, tmp_path):
    status, _, messages = call("upgrade cables.csv --budget 1 -o better.json --write-model plan.lp")
    assert (status, "--candidates" in messages) == (0, True)
    assert str(tightcut.solve("better.json").algbw) == "400/3"
    assert (
        "gen" in (tmp_path / "plan.lp").read_text() or "bin" in (tmp_path / "plan.lp").read_text()
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("topology -o x.json", "need a TOPOLOGY"),
        ("topology dgx1 -o x.png", ".graphml"),
        ("topology switch:2 --host fabric.json -o fabric.json", "also uses that file"),
        ("topology topology.conf", "--link-rate"),
        ("upgrade dgx1 --budget -1", "--budget"),
        ("upgrade dgx1 --budget 1 --candidates offers.csv", "offers.csv: line 2: there is no node"),
        ("failures dgx-h100:513", "4,096 ranks"),
        ("efficiency dgx1", "--log"),
    ],
)
def test_bad_usage(line, cause, call):
    status, output, _ = call(f"{line} --json")
    assert (status, cause in json.loads(output)["error"]) == (2, True), output


def test_describing_loads_no_solver():
    code = (
        "import sys, tightcut; tightcut.describe('dgx1').summary(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
