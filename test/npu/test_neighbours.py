"""Code that never names the device gives what it gives without us."""

import pytest

pytestmark = pytest.mark.usefixtures("needs_torch")

PLAIN = """
import copy, io, multiprocessing, os, pickle, shutil, warnings
import torch.distributed.checkpoint as dcp, torch.fx, torch.utils.checkpoint
warnings.showwarning = lambda message, *_: print("warning:", message)
multiprocessing.set_start_method("fork")  # Python 3.14's default would run this file again.

def show(function):
    print(function.__name__, function(), flush=True)

def pad(x):
    return x + torch.ones(2)

@show
def identities():
    originals = [torch.zeros, torch.tensor, torch.Tensor.to, torch.Tensor.cpu]
    return [type(f) for f in originals], torch.Generator is torch._C.Generator

@show
def transfers():
    x = torch.ones(2)
    return x.to(x.device) is x, x.cpu() is x, x.to("cpu", torch.float64), x.is_pinned()

@show
def generators():
    generator = torch.Generator().manual_seed(1)
    copies = [pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator), generator]
    torch.manual_seed(1)
    with torch.random.fork_rng():
        torch.rand(5)
    return [(type(g), torch.rand(2, generator=g)) for g in copies], torch.rand(2)

@show
def accelerator():
    found = torch.accelerator.current_accelerator(), torch.accelerator.is_available()
    return found, torch.accelerator.device_count(), torch.get_device_module().__name__

@show
def data_parallel():
    return torch.nn.DataParallel(torch.nn.Linear(2, 1))(torch.ones(2))

@show
def loaders():
    data = [torch.ones(2)] * 2
    return [list(torch.utils.data.DataLoader(data, pin_memory=True, num_workers=n)) for n in (0, 1)]

@show
def checkpoint():
    x = torch.ones(3, requires_grad=True)
    for reentrant in (False, True):
        torch.utils.checkpoint.checkpoint(torch.square, x, use_reentrant=reentrant).sum().backward()
    return x.grad

@show
def backward_after_a_fork():
    if not (child := os.fork()):
        try:
            torch.ones(1, requires_grad=True).exp().backward()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1], torch.autograd.is_multithreading_enabled()

@show
def training():
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    with torch.autocast("cpu"):
        model(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save(copy.deepcopy(model.state_dict()), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))

@show
def distributed_checkpoint():
    dcp.save({"x": torch.ones(2)}, checkpoint_id="saved", no_dist=True)
    dcp.load(x := {"x": torch.zeros(2)}, checkpoint_id="saved", no_dist=True)
    shutil.rmtree("saved")
    return x

@show
def compilers():
    x = torch.ones(2)
    compiled = [torch.compile(pad, backend=b, fullgraph=True) for b in ("eager", "aot_eager")]
    compiled += [torch.fx.symbolic_trace(pad), getattr(torch.jit, "script", lambda f: f)(pad)]
    compiled += [torch.export.export(torch.nn.ReLU(), (x,)).module()]
    return [function(x) for function in compiled]

@show
def default_device():
    with torch.device("meta"):
        return torch.zeros(1)

@show
def profiler():
    with torch.profiler.profile() as session:
        pad(torch.ones(2))
    return session.activities, sorted({event.name for event in session.events()})
"""


def test_plain_torch(python):
    alone, *others = (
        python({"main.py": imports + PLAIN})
        for imports in ("import torch", "import torch, pypto_pro", "import pypto_pro, torch")
    )
    assert "profiler" in alone
    for output in others:
        assert output.splitlines() == alone.splitlines()


def test_the_device_after_a_backward_pass_on_the_cpu(python):
    """Autograd counts the devices once, at its first run."""
    source = """
import pypto_pro, torch
x = torch.ones(1, requires_grad=True)
x.exp().log().backward()
(x.npu() * 2).backward()
print(x.grad.round())
"""
    assert python({"main.py": source}) == "tensor([3.])\n"


@pytest.mark.parametrize(
    "first_use",
    [
        "torch.tensor([1], device='npu')",
        "torch.ones(1).pin_memory().to('npu', non_blocking=True)",
        "torch.UntypedStorage(4, device='npu').new()",
        "torch.Generator('npu')",
        "concurrent.futures.ThreadPoolExecutor().submit(torch.ones, 1, device='npu').result()",
        "torch.save(torch.ones(1), 'x.pt') or torch.load('x.pt', map_location='npu')",
    ],
)
def test_any_call_may_be_the_first(python, first_use):
    assert (
        python(
            {"main.py": f"import concurrent.futures, pypto_pro, torch\nprint(({first_use}).device)"}
        )
        == "npu:0\n"
    )


def test_a_project_s_own_kernel_for_an_aten_operator_stays(python):
    source = """
import pypto_pro, torch
(library := torch.library.Library("aten", "IMPL")).impl("relu", lambda x: x + 5, "NPU")
print(torch.ones(1, device="npu").relu().item())
"""
    assert python({"main.py": source}) == "6.0\n"


def test_another_back_end_keeps_its_place(python):
    source = """
import torch
torch.utils.rename_privateuse1_backend("other")
import pypto_pro
try:
    torch.npu.set_device(0)
except NotImplementedError as error:
    print(error)
"""
    assert "'other' has taken it" in python({"main.py": source})


def test_an_old_torch_gets_a_message_and_keeps_its_cpu(python):
    source = """
import torch
torch.__version__ = min(torch.__version__, type(torch.__version__)("2.9.1"))
import pypto_pro.language as pl, torch_npu

@pl.jit
def kernel(x: pl.Tensor[[1], pl.DT_FP32]):
    x[0] = 3

torch.manual_seed(0)
kernel(x := torch.zeros(1))
print(x.item())
for attempt in (x.npu, lambda: torch.ones(1, device="npu"), lambda: torch.npu.set_device(0)):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""
    value, *messages = python({"main.py": source}).splitlines()
    assert value == "3.0"
    assert ["needs torch 2.10 or later, but this is torch 2." in m for m in messages] == [True] * 3


def test_a_library_that_picks_a_device_is_not_offered_this_one(python):
    files = {
        "accelerate.py": "import torch\nFOUND = torch.npu.is_available()",
        "main.py": "import pypto_pro, accelerate as t\nprint(t.FOUND, t.torch.npu.is_available())",
    }
    assert python(files) == "False True\n"


def test_the_device_serves_exit_handlers(python):
    source = """
import atexit
atexit.register(lambda: print((x + 1).item()))
import pypto_pro, torch
x = torch.ones(1, device="npu")
"""
    assert python({"main.py": source}) == "2.0\n"


def test_ctrl_c_at_any_point_of_a_backward_pass(python):
    # The loop waits for the handler, since a timer reads zero before its signal is handled.
    source = """
import signal, pypto_pro, torch

def interrupt(*_):
    global pending
    pending = False
    raise KeyboardInterrupt

x = torch.ones(8, device="npu", requires_grad=True)
(x * x).sum().backward()
signal.signal(signal.SIGALRM, interrupt)
for delay in range(100, 2100):
    try:
        pending = True
        signal.setitimer(signal.ITIMER_REAL, delay * 1e-6)
        while pending:
            (x * x).sum().backward()
    except KeyboardInterrupt:
        pass
print(torch.autograd.grad((x * x).sum(), x)[0].sum().item())
"""
    assert python({"main.py": source}) == "16.0\n"
