"""Each layout of trace, the ways to save one, and what is refused."""

import copy
import gzip
import pickle
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction

import pytest

from tightcut import InputError
from tightcut.jobs import Job, load_trace, save_trace

from harness import shared_file, written

HEADER = "job_id,submit,duration,gpus\n"
CLEAN = (Job("a", 0, Fraction(7201, 2), 2), Job("b", 90_061, 60, 16))
TAIL = "-1 -1 -1 -1 -1 -1 -1 -1 -1"

SACCT = """\
JobID|Submit|Start|End|Elapsed|Timelimit|AllocTRES|State
1|2024-05-01T12:00:00|2024-05-01T12:01:00|2024-05-02T13:01:00|1-01:00:00|2-00:00:00|\
cpu=8,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=80G|COMPLETED
1.batch|2024-05-01T12:01:00|2024-05-01T12:01:00|2024-05-02T13:01:00|1-01:00:00||gres/gpu=2|COMPLETED
2_7|2024-05-01T12:00:30|2024-05-01T12:01:00|2024-05-01T12:02:05|01:05|UNLIMITED|\
gres/gpu:a100=1,gres/gpu:v100=2|CANCELLED by 5
3|2024-05-01T12:00:40|Unknown|Unknown|00:00:00|10:00||PENDING
4|2024-05-01T12:00:50|2024-05-01T12:01:00|Unknown|00:09:00|10:00|gres/gpu=1|RUNNING
5|2024-05-01T12:00:55|2024-05-01T12:01:00|2024-05-01T12:02:00|00:01:00|10:00|cpu=1|COMPLETED
"""
SWF = f"""\
; Version: 2.2
1 0 5 100 4 -1 -1 4 600 {TAIL}
2 7.5 -1 20 -1 -1 -1 2 -1 {TAIL}
3 9 -1 -1 -1 -1 -1 2 60 {TAIL}
"""
ACME = """\
job_id,user,node_num,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,duration,queue
a,u,1,8,64,Other,FAILED,2023-03-01 00:00:00+08:00,2023-03-01 00:01:00+08:00,\
2023-02-28 16:03:00+00:00,180,60
b,u,1,0,4,Other,FAILED,2023-03-01 00:00:00+08:00,2023-03-01 00:01:00+08:00,\
2023-03-01 00:02:00+08:00,120,60
c,u,1,8,4,Other,CANCELLED,2023-03-01 00:00:00+08:00,,,0,0
"""
HELIOS = """\
job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
7,u,v,16,4,2,COMPLETED,2020-06-09 18:41:01,2020-06-09 18:41:11,2020-06-09 18:42:11,60,10
8,u,v,1,4,1,FAILED,2020-06-09 18:41:02,2020-06-09 18:41:11,2020-06-09 18:41:11,0,9
"""
ALIBABA = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,\
scheduled_time
p0,1,1,1,460,V100|T4,LS,Running,10,500,20
p1,1,1,8,1000,,LS,Pending,11,90,
"""
PHILLY = [
    {
        "jobid": "x",
        "submitted_time": "2017-10-07 01:00:00",
        "attempts": [
            {"start_time": "2017-10-07 01:00:10", "end_time": "2017-10-07 01:00:20", "detail": []},
            {
                "start_time": "2017-10-07 02:00:00",
                "end_time": "2017-10-07 02:01:00",
                "detail": [{"ip": "m1", "gpus": ["gpu0", "gpu1"]}, {"ip": "m2", "gpus": ["gpu0"]}],
            },
        ],
    },
    {"jobid": "y", "submitted_time": "2017-10-07 01:00:00", "attempts": []},
]


@pytest.mark.parametrize(
    ("content", "jobs", "left_out"),
    [
        (HEADER + "b,9,1,1\nc,0,5,0\na,2,3,4", [("a", 2, 3, 4), ("b", 9, 1, 1)], {"no GPU": 1}),
        (
            SACCT,
            [("1", 0, 90_000, 2), ("2_7", 30, 65, 3)],
            {"job step": 1, "never started": 1, "not finished": 1, "no GPU": 1},
        ),
        (HEADER + "a,2,3,4\nTotal,2,3,4", [("a", 2, 3, 4)], {"row of totals": 1}),
        (SWF, [("1", 0, 100, 4), ("2", 7.5, 20, 2)], {"never started": 1}),
        (ACME, [("a", 0, 120, 8)], {"no GPU": 1, "never started": 1}),
        (HELIOS, [("7", 0, 60, 16)], {"no run time": 1}),
        (ALIBABA, [("p0", 10, 480, 1)], {"never started": 1}),
        (PHILLY, [("x", 0, 70, 3)], {"never started": 1}),
    ],
    ids=["plain", "sacct", "totals", "swf", "acme", "helios", "alibaba", "philly"],
)
def test_layouts(tmp_path, content, jobs, left_out):
    trace = load_trace(written(tmp_path, content))
    assert ([job[:4] for job in trace.jobs], trace.left_out) == (jobs, left_out)


@pytest.mark.parametrize(("text", "limit"), [(SACCT, 172_800), (SWF, 600)], ids=["sacct", "swf"])
def test_requested_times(tmp_path, text, limit):
    path = written(tmp_path, text)
    assert [job.estimate for job in load_trace(path).jobs] == [None, None]
    assert [job.estimate for job in load_trace(path, requested_times=True).jobs] == [limit, None]


def test_raw_limits_are_minutes(tmp_path):
    text = "JobIDRaw|Submit|ElapsedRaw|TimelimitRaw|AllocTRES\n1|2024-05-01T12:00:00|7|2|gres/gpu=1"
    trace = load_trace(written(tmp_path, text), requested_times=True)
    assert trace.jobs == (Job("1", 0, 7, 1, 120),)


@pytest.mark.parametrize(
    "content",
    [
        "Jobs in May;;;\r\n\r\nJob ID;Submit;Duration;GPUs\r\na;0;3600,5;2\r\nb;90061;60;16\r\n;;;",
        "job_id;submit;duration;gpus\na;0;3.600,50;2,0\nb;90.061;60;16",
        'gpus,note,duration,submit,job_id\n16,,60,"90,061",b\n2.0,x,"3,600.5",0,a',
        (HEADER + "a,0,1:00:00.5,2\nb,9.0061E+04,0:01:00,16").replace(",", "\t").encode("utf-16"),
        gzip.compress(f"{HEADER}a,0,3600.5,2\nb,90061,60,16".encode("utf-8-sig"), mtime=0),
    ],
    ids=["semicolons", "german", "reordered", "unicode text", "gzip"],
)
def test_a_spreadsheet_gives_the_clean_result(tmp_path, content):
    assert load_trace(written(tmp_path, content)).jobs == CLEAN


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000 UTC",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S",
        "%A, %B %d, %Y %I:%M:%S %p",
    ],
)
def test_spellings_of_dates(tmp_path, spelling):
    first = datetime(2024, 5, 12, 23, 30)
    a, b = (f"{first + timedelta(seconds=job.submit):{spelling}}" for job in CLEAN)
    assert load_trace(written(tmp_path, f'{HEADER}a,"{a}",3600.5,2\nb,"{b}",60,16')).jobs == CLEAN


@pytest.mark.parametrize(("order", "days"), [("day-first", 1), ("month-first", 31)])
def test_the_order_of_ambiguous_dates_can_be_given(tmp_path, order, days):
    path = written(tmp_path, HEADER + "a,01/02/2024 10:00,5,1\nb,02/02/2024 10:00,5,1")
    assert load_trace(path, date_order=order).jobs[1].submit == days * 86_400


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (HEADER + "a,0,5,1\nb,0,-5,1", r"line 3: duration is negative \(-5\)"),
        (HEADER + "a,-1,5,1", "line 2: submit is negative"),
        (HEADER + "a,0,5,-1", "line 2: gpus must be from 0"),
        (HEADER + "a,0,5,0.5", "line 2: gpus must be a whole number"),
        (HEADER + "a,0,nan,1", "line 2: duration must be a finite number"),
        (HEADER + "a,0,1e999,1", "line 2: duration is above the limit"),
        (HEADER + "a,0,5", "line 2: gpus is empty"),
        (HEADER + "a,0,1:30,1", "line 2: duration must be seconds or"),
        (HEADER + "a,01/02/2024 10:00,5,1", "line 2: submit '01/02/2024 10:00' .* date_order="),
        (HEADER + "a,24-05-01 10:00,5,1", "line 2: .* write the year in full"),
        (HEADER + "a,13/02/2024,5,1\nb,02/14/2024,5,1", "line 3: .* is no date"),
        (HEADER + "a,2024-02-30 10:00:00,5,1", "line 2: .* is no date"),
        (HEADER + "a,5,5,1\nb,2024-02-03,5,1", "line 3: .* an earlier time is a number"),
        (HEADER + "a,2024-02-03T10:00:00Z,5,1\nb,2024-02-03,5,1", "line 3: .* time zone"),
        ("job_id;submit;duration;gpus\na;0;3.600;1", "line 2: '3.600' may be a decimal or"),
        (HEADER, "no job to schedule"),
        (HEADER + "a,0,5,0", "no job to schedule; left out: 1 no GPU"),
        ("job_id,submit,gpus\na,0,1", "lacks duration"),
        ("job_id,submit,duration,gpus,GPUs\na,0,1,1,2", "two columns are called 'gpus'"),
        (SACCT.replace("AllocTRES", "NNodes"), "lacks AllocTRES"),
        (HELIOS.replace("18:42:11", "18:40:11"), "line 2: the duration is negative"),
        ("timestamp,duration,num_gpus\n43017.29,5,1", "line 2: .* count of days"),
        (SWF.replace(" 100 ", " -7 "), "line 2: duration is negative"),
        (SWF + "4 9 1", "line 5: .* 18 fields, not 3"),
        ('[{"jobid": 1}]', r"not Philly's .*\[0\].jobid"),
        ("hello", "not a trace"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_traces(tmp_path, content, words):
    with pytest.raises(InputError, match=f"trace.csv: .*{words}"):
        load_trace(written(tmp_path, content, "trace.csv"))


def test_the_generator():
    trace = load_trace("mixed:5000@10", seed=1)
    assert trace == load_trace("mixed:5000@10", seed=1) != load_trace("mixed:5000@10", seed=2)
    shares = {size: n / 5000 for size, n in Counter(job.gpus for job in trace.jobs).items()}
    assert shares == pytest.approx({1: 0.35, 2: 0.25, 4: 0.2, 8: 0.15, 16: 0.05}, abs=0.02)
    assert trace.jobs[-1].submit == pytest.approx(500 * 3600, rel=0.05)
    assert len(load_trace("mixed").jobs) == 1000


def test_a_saved_trace_reads_back_and_holds_no_formula(tmp_path):
    for trace in (load_trace("mixed:20"), load_trace([*CLEAN, Job("c", 1e-6, 1, 1, 0.25)])):
        save_trace(trace, tmp_path / "out.csv")
        assert load_trace(tmp_path / "out.csv") == trace
    save_trace(
        load_trace([{"job_id": "=1+1", "submit": 0, "duration": 1, "gpus": 1}]), tmp_path / "f"
    )
    assert (tmp_path / "f").read_text() == HEADER + "'=1+1,0,1,1\n"


@pytest.mark.slow
def test_the_public_traces():
    philly = load_trace(shared_file("traces/philly.csv.gz")).jobs
    assert (len(philly), sorted(job.duration for job in philly)[41_123]) == (82_247, 1144)
    helios = load_trace(shared_file("traces/helios_venus_2vc_sept.csv")).jobs
    assert (len(helios), helios[0][:4]) == (1867, ("765563", 5835, 24, 128))


def test_a_spreadsheet_error_in_swf_is_no_comment(tmp_path):
    fields = " 0 0 10 1" + " -1" * 13
    trace = load_trace(written(tmp_path, f"1{fields}\n#REF!{fields}\n# 3{fields}\n"))
    assert [job.id for job in trace.jobs] == ["1", "#REF!"]


def test_a_job_is_a_tuple_of_seven_whatever_else_it_asks_for():
    job = Job("a", 0, 5, 2, nodes=2, tenant="vision")
    assert job == tuple(job) == tuple(job._asdict().values()) == ("a", 0, 5, 2, None, None, "")
    assert job != Job(*job) == Job._make(job)
    assert job._replace(gpus=4, user="ada") == Job(
        "a", 0, 5, 4, nodes=2, user="ada", tenant="vision"
    )
    assert {job} == {copy.deepcopy(job), pickle.loads(pickle.dumps(job)), *load_trace([job]).jobs}
    assert repr(job).endswith("model='', nodes=2, tenant='vision')")
    with pytest.raises(AttributeError):
        job.tenant = "speech"
