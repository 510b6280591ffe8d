"""Trains one small model on PyTorch's allocator and on vrampool's, and compares the two runs.

Prints Markdown. Exits with 77 if there is no PyTorch that can use a GPU.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys

SKIPPED = 77
STEPS = 60
VOCABULARY = 512
WIDTH = 256
TOLERANCE = 1e-4
LIBRARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "libvrampool.so")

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


def on_pytorch() -> dict:
    losses = train("cuda")
    allocated, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return {"losses": losses, "allocated": allocated, "reserved": reserved}


def on_vrampool() -> dict:
    library = ctypes.CDLL(LIBRARY)
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        LIBRARY, "vrampool_torch_alloc", "vrampool_torch_free"
    )
    record_stream = ctypes.cast(library.vrampool_torch_record_stream, ctypes.c_void_p).value
    allocator.allocator().set_record_stream_fn(record_stream)
    torch.cuda.memory.change_current_allocator(allocator)
    losses = train("cuda")
    stats = (ctypes.c_uint64 * 6)()  # The start of vrampool_stats, which ends with these two peaks.
    status = library.vrampool_torch_stats(0, stats, ctypes.c_size_t(ctypes.sizeof(stats)))
    if status != 0 or stats[4] == 0:
        raise RuntimeError(f"The pool was not used (status {status}).")
    return {"losses": losses, "allocated": stats[4], "reserved": stats[5]}


RUNS = {"PyTorch": on_pytorch, "vrampool": on_vrampool}


def run_in_child(name: str) -> dict:
    """A process cannot change its allocator once it has used one."""
    output = subprocess.check_output([sys.executable, os.path.abspath(__file__), name], text=True)
    return json.loads(output.splitlines()[-1])


def compare(results: dict) -> bool:
    print(f"PyTorch {torch.__version__}, a four-layer transformer, {STEPS} steps.\n")
    print("| Allocator | First loss | Last loss | Peak allocated, MiB | Peak reserved, MiB |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, run in results.items():
        print(
            f"| {name} | {run['losses'][0]:.6f} | {run['losses'][-1]:.6f} "
            f"| {run['allocated'] / 2**20:.1f} | {run['reserved'] / 2**20:.1f} |"
        )
    theirs, ours = (torch.tensor(results[name]["losses"], dtype=torch.float64) for name in RUNS)
    worst = float(((ours - theirs) / theirs).abs().max())  # NaN if any loss is.
    print(f"\nThe losses differ by at most {worst:.1e} of their value; {TOLERANCE:.0e} is allowed.")
    return worst <= TOLERANCE


def main() -> int:
    if len(sys.argv) == 2:
        print(json.dumps(RUNS[sys.argv[1]]()))
        return 0
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} cannot use a GPU here.")
        return SKIPPED
    return 0 if compare({name: run_in_child(name) for name in RUNS}) else 1


if __name__ == "__main__":
    sys.exit(main())
