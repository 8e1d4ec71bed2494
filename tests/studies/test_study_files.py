"""What a study file stands for, and what is refused before anything runs."""

import subprocess
import sys

import pytest

import tightcut
from tightcut.studies.plan import read_plan

from harness import REPOSITORY, shared_file, written

COLLECTIVE = '[[sweep]]\nfamily = "collective"\n'
DGX = COLLECTIVE + 'instances = "dgx1"\n'
GNN = '[[sweep]]\nfamily = "gnn"\n'
JOBS = '[[sweep]]\nfamily = "jobs"\ninstances = { trace = "mixed:5", nodes = 1 }\n'
WAFER = '[[sweep]]\nfamily = "wafer"\n'


def planned(folder, text):
    return [spec.run for spec in read_plan(written(folder, text, "s.toml")).specs.values()]


def test_lists_ranges_templates_and_seeds_multiply(tmp_path):
    runs = planned(
        tmp_path,
        COLLECTIVE
        + """seeds = { from = 1, to = 5, step = 4 }
        instances = [{ topology = "torus:{n}x{n}", n = { from = 2, to = 9, times = 2 } }, "dgx1"]
        methods = ["Cut_LP", { method = "flow-lp", solver = ["highs", "scip"], shallow = true }]
        """,
    )
    assert [(run.instance, run.seed, run.approach) for run in runs] == [
        (instance, seed, approach)
        for instance in ("torus:2x2", "torus:4x4", "torus:8x8", "dgx1")
        for seed in (1, 5)
        for approach in ("cut-lp", "flow-lp highs shallow=true", "flow-lp scip shallow=true")
    ]
    assert len({run.problem for run in runs}) == 8


def test_a_key_that_takes_a_list_is_swept_by_a_list_of_lists(tmp_path):
    text = GNN + 'instances = { graph = "grid:2x2", parts = 2, fanouts = %s }'
    assert [r.parameters["fanouts"] for r in planned(tmp_path, text % "[5, 5]")] == [[5, 5]]
    assert len(planned(tmp_path, text % "[[5, 5], [9]]")) == 2


def test_a_run_that_two_sweeps_ask_for_is_done_once(tmp_path):
    assert (
        len(planned(tmp_path, DGX + COLLECTIVE + 'instances = { topology = "dgx{n}", n = 1 }')) == 1
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(tmp_path, encoding):
    assert planned(tmp_path, DGX.replace("\n", "\r\n").encode(encoding)) == planned(tmp_path, DGX)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[sweep]\n", "not valid TOML.*line 1"),
        ('name\xa0= "x"', "no-break spaces"),
        ('name = "x"', "nothing to run"),
        ('family = "gnn"', r"'family' belongs below a line \[\[sweep"),
        ("time_limt = 3\n" + DGX, "'time_limt' .did you mean 'time_limit'"),
        ("time_limit = -3\n" + DGX, "time_limit: "),
        ("kill_after = nan\n" + DGX, "kill_after: expected a number"),
        ("memory_limit = 4\n" + DGX, 'memory_limit: .*"4GB"'),
        ("seeds = []\n" + DGX, "seeds: the list is empty"),
        ("seeds = { from = 0, to = 9_999_999_999 }\n" + DGX, "limit of 100,000 runs"),
        ("seeds = { from = 3, to = 1 }\n" + DGX, "runs upwards"),
        ("sweep = 3", "sweep 1: expected a table"),
        ('[[sweep]]\nfamily = "job"\ninstances = "x"', "family: .*did you mean 'jobs'"),
        (COLLECTIVE, "'instances' is missing"),
        (DGX + DGX + 'method = "milp"', "sweep 2: .*did you mean 'methods'"),
        (DGX + 'methods = "flowpl"', "methods: method: .*did you mean 'flow-lp'"),
        (DGX + 'methods = { method = "auto", shallow = "yes" }', "shallow: expected true or"),
        (DGX + 'methods = { method = "auto", size = "big" }', "size: .*64MB"),
        (DGX + 'methods = { method = "auto", root = 1 }', "'root' belongs in instances"),
        (DGX + 'methods = { method = "cut-lp", solver = "scip" }', "no choice of solver"),
        (DGX + 'methods = { method = "milp", solver = "higs" }', "did you mean 'highs'"),
        (COLLECTIVE + 'instances = "dgx-a10:2"', "topology: .*did you mean 'dgx-a100'"),
        (COLLECTIVE + 'instances = "torus:{n}"', "{n} has no values"),
        (COLLECTIVE + 'instances = { topolgy = "dgx1" }', "did you mean 'topology'"),
        (COLLECTIVE + 'instances = ["dgx1", "torus:axb"]', "instances: torus:axb"),
        (COLLECTIVE + 'instances = { topology = "dgx1", slow_links = 999 }', "slow_links"),
        (COLLECTIVE + 'instances = "s.tom"', "no such .*did you mean 's.toml'"),
        (GNN + 'instances = "karate-club"', "'parts' is missing"),
        (GNN + 'instances = { graph = "grid:2x2", parts = 2, imbalance = -1 }', "imbalance"),
        (GNN + 'instances = { graph = "grid:99999x99999", parts = 2 }', "over the limit"),
        (WAFER + "instances = { ports = 8 }", "one of the keys flows, strategy and pattern"),
        (JOBS + 'methods = "mlip"', "did you mean 'milp'"),
        (JOBS + 'methods = "hps:bost=3"', "no parameter 'bost'"),
        (JOBS + 'methods = { method = "auto", noise = 0.3 }', "noise applies to a policy"),
    ],
)
def test_a_bad_study_is_refused_and_nothing_is_written(tmp_path, text, words):
    with pytest.raises(tightcut.InputError, match=f"s.toml: .*{words}"):
        tightcut.study(written(tmp_path, text, "s.toml"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    with pytest.raises(tightcut.InputError, match="not a study's"):
        tightcut.study(written(tmp_path, DGX, "s.toml"), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]


def test_without_the_extra_one_line_says_what_to_install():
    program = "import sys; sys.modules['distributed'] = sys.modules['psutil'] = None\n"
    program += "from tightcut.cli import main; main()"
    words = [sys.executable, "-c", program, "study", "s.toml"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2
    assert (
        done.stderr == 'error: this needs distributed; in the clone, run: pip install ".[study]"\n'
    )


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("studies/*.toml")), ids=lambda p: p.stem)
@pytest.mark.slow
def test_shipped_study(path, tmp_path):
    assert f"studies/{path.name}" in (REPOSITORY / "docs" / "studies.md").read_text()
    if "shared/data" in (text := path.read_text()):
        text = text.replace("../../shared/data", str(shared_file("")))
    # The largest graph takes long to make. With a scheduler, solvers need not be installed here.
    path = written(tmp_path, text.replace("1000000x10000000", "1000x10000"), path.name)
    results = tightcut.study(path, tmp_path / "out", scheduler="127.0.0.1:0", dry_run=True)
    assert results.planned >= 9
    assert not (tmp_path / "out").exists()


def test_a_pattern_stands_for_the_files_that_match(tmp_path):
    names = ["b.json", "a.json", "deep/er/c.json", ".hidden.json", "~$a.json", "notes.txt"]
    names += ["old/study.json", "old/runs/1.json", "dgx1", "odd[1].txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        written(tmp_path, name, name)

    def matched(pattern):
        return [run.instance for run in planned(tmp_path, f"{COLLECTIVE}instances = {pattern}")]

    assert matched('"**/*.json"') == ["a.json", "b.json", "deep/er/c.json"]
    assert matched('{ topology = "{x}.js?n", x = ["b", "[a]"] }') == ["b.json", "a.json"]
    assert matched('"dg*"') == ["./dgx1"]
    assert matched('"odd[1].txt"') == ["odd[1].txt"]
    with pytest.raises(tightcut.InputError, match=r"topology: no file matches '\*.xml'"):
        matched('"*.xml"')


def test_a_file_that_a_pattern_finds_is_the_same_run_as_by_name(tmp_path):
    for name in ("a.py", "b.py"):
        written(tmp_path, f"def rank(job): return {name!r}", name)
    named = planned(tmp_path, JOBS + 'methods = ["a.py:rank", "b.py:rank"]')
    assert planned(tmp_path, JOBS + 'methods = "*.py:rank"') == named


def test_an_exact_method_for_jobs_takes_a_time_limit_of_its_own(tmp_path):
    study = written(tmp_path, JOBS + 'methods = { method = "milp", time_limit = [1, 2] }', "s.toml")
    assert tightcut.study(study, tmp_path / "out", dry_run=True).planned == 2
