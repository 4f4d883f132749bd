"""The cases that were made beside the rules: three strengths of each cause, with two seeds."""

import asyncio
import re
from pathlib import Path

from cause_case import Case
from faulty_server import Fault, Server

CHAT = "ttft=1s,tpot=50ms,max_gap=1s"
SEEDS = (1, 2)


async def load(goodput: str, options: str, out: Path) -> Path:
    command = await asyncio.create_subprocess_exec(
        goodput,
        *options.split(),
        "--out",
        out,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    await command.wait()
    return out


def simulated(cause: str, slo: str, options: str, *strengths: object) -> list[Case]:
    """The second seed's records lose their stages, as if they were taken from outside."""

    def case(options: str, seed: int) -> Case:
        options = f"sim --slo {slo} --seed {seed} {options}"

        async def run(goodput: str, folder: Path) -> list[Path]:
            out = await load(goodput, options, folder / "run.jsonl")
            if seed == SEEDS[1]:
                out.write_text(re.sub(r'"stages_ms":\{.*?\},', "", out.read_text()))
            return [out]

        return Case((cause,), options, slo, run, is_real_time=False)

    return [case(options.format(it), seed) for it in strengths for seed in SEEDS]


def mocked(
    right: str, faults: list[Fault], options: str = "", slo: str = CHAT, peers: int = 0
) -> list[Case]:
    """Each of the `peers` is a healthy replica with a record file of its own."""

    def case(fault: Fault, seed: int) -> Case:
        async def replica(goodput: str, fault: Fault, out: Path) -> Path:
            server = Server(fault, seed)
            url = f"http://127.0.0.1:{await server.start()}"
            usual = {
                "--rate": "3",
                "--prompt-tokens": "50..300",
                "--output-tokens": "40..70",
            }
            rest = " ".join(f"{k} {v}" for k, v in usual.items() if k not in options)
            bench = f"bench --url {url} --model m --slo {slo} --duration 14s"
            await load(goodput, f"{bench} --seed {seed} {options} {rest}", out)
            server.stop()
            return out

        async def run(goodput: str, folder: Path) -> list[Path]:
            replicas = enumerate([fault] + [Fault()] * peers)
            runs = (replica(goodput, it, folder / f"{n}.jsonl") for n, it in replicas)
            return await asyncio.gather(*runs)

        changes = {k: v for k, v in vars(fault).items() if v != getattr(Fault, k)}
        name = f"mock {right} {changes} {options} seed {seed}"
        return Case(tuple(right.split()), name, slo, run, is_real_time=True)

    return [case(fault, seed) for fault in faults for seed in SEEDS]


SIM = "ttft=1s,tpot=40ms"
LONG = "--rate 4 --long-share 4% --long-tokens {}"

CASES = [
    *simulated("queueing", SIM, "--rate 8 --cap {}", 8, 12, 16),
    *simulated("queueing", SIM, "--rate 6 --kv-tokens {}", 8000, 11000, 14000),
    *simulated("overload", SIM, "--rate {} --cap 160", 22, 30, 45),
    *simulated(
        "overload",
        "ttft=1s,tpot=35ms",
        "--rate 8 --duration 2m --burst {} --long-share 4% --cap 128",
        *("2.5x", "3x", "5x"),
    ),
    *simulated("slow_decode", SIM, "--rate 1 --decode-base {}ms", 42, 60, 120),
    *simulated("slow_decode", SIM, "--rate {} --cap 4000 --duration 30s", 20, 24, 28),
    *simulated(
        "prefill",
        SIM,
        "--rate 0.2 --duration 5m --prompt-tokens {}",
        *("40000..70000", "60000", "mean=70000,sigma=0.2"),
    ),
    *simulated(
        "output_length",
        "e2e=8s",
        "--rate 0.5 --output-tokens {}",
        *("1300", "mean=2200", "5000"),
    ),
    *simulated(
        "output_length",
        f"{SIM},e2e=10s",
        "--rate {} --output-tokens mean=2200",
        0.5,
        2,
        4,
    ),
    *simulated(
        "long_prompt_nearby",
        f"{SIM},max_gap=200ms",
        f"{LONG} --chunk 0",
        12000,
        24000,
        48000,
    ),
    *simulated(
        "long_prompt_nearby",
        "ttft=2s,p99_gap=35ms",
        f"{LONG} --prompt-tokens 50..200",
        16000,
        32000,
        64000,
    ),
    *simulated("shed", SIM, "--admit --rate {} --cap 64", 18, 30, 60),
    *simulated(
        "reasoning",
        "ttft=1s,ttfa=3s",
        "--rate 1 --reasoning-tokens {}",
        "mean=400",
        "600",
        "mean=2000",
    ),
    *mocked(
        "queueing",
        [Fault(slots=n, timings=n == 2) for n in (1, 2, 3)],
        "--rate 2.6 --output-tokens 30..60",
    ),
    *mocked(
        "overload",
        [Fault(slots=n, step_per_stream=0.007) for n in (4, 5, 6)],
        "--output-tokens 30..50",
    ),
    *mocked("slow_decode", [Fault(step=it) for it in (0.055, 0.08, 0.15)]),
    *mocked(
        "prefill",
        [Fault(prefill_per_token=it) for it in (0.0005, 0.001, 0.002)],
        "--prompt-tokens 500..4000",
    ),
    *mocked(
        "output_length",
        [Fault(step=it) for it in (0.01, 0.015, 0.025)],
        "--rate 1 --output-tokens 400..700",
        "e2e=4s",
    ),
    *mocked("freeze", [Fault(freeze=it) for it in (1.8, 4, 8)]),
    *mocked("freeze", [Fault(freeze=it) for it in (1.8, 4, 8)], peers=2),
    *mocked(
        "outage errors", [Fault(is_killed=True, step=it) for it in (0.025, 0.04, 0.045)]
    ),
    *mocked("shed", [Fault(slots=n, sheds=True) for n in (1, 2, 4)]),
    *mocked(
        "buffering",
        [Fault(buffer=n) for n in (42, 55, 10_000)],
        "--output-tokens 120..160",
    ),
    *mocked("stall", [Fault(own_stall=it) for it in (1.2, 2, 5)], "--rate 4"),
    *mocked(
        "long_prompt_nearby",
        [
            Fault(prefill_blocks=True, prefill_per_token=it)
            for it in (0.00015, 0.0002, 0.0003)
        ],
        "--long-share 7% --long-tokens 8000",
    ),
    *mocked("outside_engine", [Fault(delay=it, timings=True) for it in (1.1, 2, 4)]),
    *mocked(
        "unexplained",
        [Fault(delay=1.2), Fault(delay=4), Fault(delay=3, delay_share=0.2)],
    ),
    *mocked("unexplained", [Fault(delay=it, is_spell=True) for it in (1.2, 2, 4)]),
    *mocked(
        "unexplained",
        [Fault(delay=it) for it in (1.2, 2, 3)],
        "--prompt-tokens 3000..3300",
    ),
]
