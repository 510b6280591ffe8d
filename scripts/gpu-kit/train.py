"""Trains one small model on PyTorch's allocator, cudaMallocAsync and vrampool, and compares the runs.

Prints Markdown, with a line for each check that did not pass. Exits with 1 if one failed on
vrampool, and with 77 if there is no PyTorch that can use a GPU.
"""

import contextlib
import ctypes
import json
import math
import os
import subprocess
import sys
import time

SKIPPED = 77
STEPS = 60
VOCABULARY = 512
WIDTH = 256
TOLERANCE = 1e-4
WORKS = "works"
# The words with which PyTorch denies a feature to every pluggable allocator.
DENIED = "does not yet support cacheInfo"
LIBRARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "libvrampool.so")
HOOKS = {
    "set_record_stream_fn": "record_stream",
    "set_reset_fn": "empty_cache",
    "set_begin_allocate_to_pool": "begin_pool",
    "set_end_allocate_to_pool_fn": "end_pool",
    "set_release_pool": "release_pool",
}

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # Makes cuBLAS deterministic.
try:
    import torch
except ImportError as error:
    print(f"PyTorch cannot be imported: {error}.")
    sys.exit(SKIPPED)


def batches(device: str):
    """Counting sequences of changing shapes. On a GPU they are made on a side stream."""
    generator = torch.Generator().manual_seed(1)
    side = torch.cuda.Stream() if device == "cuda" else None
    for _ in range(STEPS):
        rows, length = (int(torch.randint(8, most, (), generator=generator)) for most in (32, 256))
        starts = torch.randint(VOCABULARY, (rows, 1), generator=generator)
        with torch.cuda.stream(side) if side is not None else contextlib.nullcontext():
            tokens = (starts.to(device) + torch.arange(length, device=device)) % VOCABULARY
        if side is not None:
            torch.cuda.current_stream().wait_stream(side)
            tokens.record_stream(torch.cuda.current_stream())
        yield tokens


def train(device: str) -> "list[float]":
    torch.manual_seed(1)
    torch.use_deterministic_algorithms(True, warn_only=True)
    layer = torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(VOCABULARY, WIDTH),
        torch.nn.TransformerEncoder(layer, 4),
        torch.nn.Linear(WIDTH, VOCABULARY),
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    losses = []
    for tokens in batches(device):
        targets = ((tokens + 1) % VOCABULARY).flatten()
        loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())  # Reading it here would hide early reuse behind a wait.
    return torch.stack(losses).tolist()


def passes_memory_without_waiting() -> None:
    """Fails if passing cached memory from one side stream to another waits for a third."""
    busy, *sides = (torch.cuda.Stream() for _ in range(3))

    def pass_memory():
        for side in sides:
            with torch.cuda.stream(side):
                tensor = torch.zeros(2**24, device="cuda")
            tensor.record_stream(sides[0])
            del tensor

    for _ in range(3):  # Growth and the first launch may wait.
        pass_memory()
    torch.cuda.synchronize()
    with torch.cuda.stream(busy):
        torch.cuda._sleep(10**9)
    pass_memory()
    if busy.query():
        raise RuntimeError("It waited for the whole GPU.")


def refuses_too_much() -> None:
    try:
        torch.empty(2**40, dtype=torch.uint8, device="cuda")
    except RuntimeError as error:
        if type(error).__name__ == "OutOfMemoryError" or "CUDA out of memory." in str(error):
            return
        raise
    raise RuntimeError("It was granted.")


def benchmarks_cudnn() -> None:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        torch.nn.Conv2d(8, 8, 3).cuda()(torch.zeros(2, 8, 32, 32, device="cuda"))


def captures_a_graph() -> None:
    given, graph = torch.ones(2**20, device="cuda"), torch.cuda.CUDAGraph()
    (given + 1) * 2  # Loads the kernels.
    with torch.cuda.graph(graph):
        result = (given + 1) * 2
    others = [torch.full_like(given, 9) for _ in range(4)]  # They must not get the graph's memory.
    given.fill_(2)
    graph.replay()
    if not ((result == 6).all() and all((other == 9).all() for other in others)):
        raise RuntimeError("The replay gave or left wrong values.")


TRIALS = {
    "Side streams do not wait for others": passes_memory_without_waiting,
    "An allocation of 1 TiB is refused": refuses_too_much,
    "`cudnn.benchmark`": benchmarks_cudnn,
    "A graph is captured and replayed": captures_a_graph,  # Last, since a failure may linger.
}


def outcome(trial) -> str:
    try:
        trial()
        torch.cuda.synchronize()
        return WORKS
    except Exception as error:
        return f"`{type(error).__name__}`: {' '.join(str(error).replace('|', ' ').split())[:70]}"


def measure(peaks) -> dict:
    """`peaks` gives the most that was allocated, and that was reserved."""
    losses = train("cuda")
    allocated, reserved = peaks()
    start = time.perf_counter()
    train("cuda")
    return {
        "losses": losses,
        "allocated": allocated,
        "reserved": reserved,
        "seconds": time.perf_counter() - start,
        "trials": {name: outcome(trial) for name, trial in TRIALS.items()},
    }


def on_pytorch() -> dict:
    return measure(lambda: (torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()))


def on_vrampool() -> dict:
    library = ctypes.CDLL(LIBRARY)
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        LIBRARY, "vrampool_torch_alloc", "vrampool_torch_free"
    )
    for setter, name in HOOKS.items():
        function = getattr(library, f"vrampool_torch_{name}")
        if hasattr(allocator.allocator(), setter):  # Older versions lack those for graphs.
            getattr(allocator.allocator(), setter)(ctypes.cast(function, ctypes.c_void_p).value)
    torch.cuda.memory.change_current_allocator(allocator)

    def peaks():
        stats = (ctypes.c_uint64 * 6)()  # The start of vrampool_stats, which ends with the two.
        status = library.vrampool_torch_stats(0, stats, ctypes.c_size_t(ctypes.sizeof(stats)))
        if status != 0 or stats[4] == 0:
            raise RuntimeError(f"The pool was not used (status {status}).")
        return stats[4], stats[5]

    return measure(peaks)


RUNS = {"PyTorch": on_pytorch, "vrampool": on_vrampool, "cudaMallocAsync": on_pytorch}


def run_in_child(name: str) -> dict:
    """A process cannot change its allocator once it has used one."""
    env = {key: value for key, value in os.environ.items() if not key.endswith("_ALLOC_CONF")}
    if name == "cudaMallocAsync":
        env["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    command = [sys.executable, os.path.abspath(__file__), name]
    return json.loads(subprocess.check_output(command, env=env, text=True).splitlines()[-1])


def unpassed(results: dict, worst: float):
    """The lines for the kit's verdict. A trial that fails on another allocator is no fault of ours."""
    if not worst <= TOLERANCE:
        yield "- **FAILED** The losses on vrampool are not those on PyTorch's allocator."
    for name in RUNS:
        if name not in results:
            yield f"- skipped {name}: It did not run."
            continue
        for trial, result in results[name]["trials"].items():
            if result != WORKS:
                kind = "**FAILED**" if name == "vrampool" else "**DIFFERS**"
                yield f"- {'skipped' if DENIED in result else kind} {trial}, on {name}: {result}"


def compare() -> bool:
    print(f"PyTorch {torch.__version__}, a four-layer transformer, {STEPS} steps.\n")
    print("| Allocator | Last loss | Peak allocated, MiB | Peak reserved, MiB | A warm run, s |")
    print("| --- | ---: | ---: | ---: | ---: |")
    results = {}
    for name in RUNS:
        try:
            run = results[name] = run_in_child(name)
        except subprocess.CalledProcessError:
            if name != "cudaMallocAsync":  # Not every driver has it.
                raise
            print(f"| {name} | It did not run | | | |")
            continue
        print(
            f"| {name} | {run['losses'][-1]:.6f} | {run['allocated'] / 2**20:.1f} "
            f"| {run['reserved'] / 2**20:.1f} | {run['seconds']:.2f} |",
            flush=True,
        )
    print(f"\n| Trial | {' | '.join(results)} |\n|{' --- |' * (len(results) + 1)}")
    for trial in TRIALS:
        print(f"| {trial} | {' | '.join(run['trials'][trial] for run in results.values())} |")
    pairs = zip(results["PyTorch"]["losses"], results["vrampool"]["losses"])
    errors = [abs((ours - theirs) / theirs) for theirs, ours in pairs]
    worst = math.nan if any(map(math.isnan, errors)) else max(errors)
    print(f"\nThe losses differ by at most {worst:.1e} of their value; {TOLERANCE:.0e} is allowed.")
    lines = list(unpassed(results, worst))
    print("", *lines, sep="\n")
    return not any(line.startswith("- **FAILED**") for line in lines)


def main() -> int:
    if len(sys.argv) == 2:
        print(json.dumps(RUNS[sys.argv[1]]()), flush=True)
        os._exit(0)  # A failed capture can abort the interpreter as it ends.
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} cannot use a GPU here.")
        return SKIPPED
    return 0 if compare() else 1


if __name__ == "__main__":
    sys.exit(main())
