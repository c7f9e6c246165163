import os
import re
import shutil
from contextlib import closing

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright
from support.agents import Rig
from support.kernels import Kernel, write_kernelspecs
from support.lab import BROWSER_FLAGS, Lab, Server, chromium_path
from support.projects import Project
from support.provider import Provider
from support.web import Site

from jupyter_pikuri.agent import calling
from jupyter_pikuri.models.client import tell_running_hosts

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory, server):
    """No test sees the user's keys or settings, or looks for models anywhere but the stand-in."""
    home = tmp_path_factory.mktemp("home")
    jupyter = tmp_path_factory.mktemp("jupyter")
    write_kernelspecs(jupyter / "kernels")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if re.search(r"^PIKURI_|_API_KEY$|_API_BASE$|_BASE_URL$|^ANTHROPIC_", name):
                patch.delenv(name)
        for name in ("PIKURI_OLLAMA_URL", "PIKURI_LLAMA_CPP_URL", "OLLAMA_API_BASE"):
            patch.setenv(name, server.url)
        patch.setenv("PIKURI_HOME", str(home))
        patch.setenv("PIKURI_HOST_IDLE_SECONDS", "120")
        patch.setenv("JUPYTER_PATH", str(jupyter))
        patch.setenv("JUPYTER_DATA_DIR", str(jupyter / "data"))
        patch.setenv("IPYTHONDIR", str(jupyter / "ipython"))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield home
        tell_running_hosts("stop")


@pytest.fixture(autouse=True)
def forget_choices(home):
    yield
    (home / "pikuri.toml").unlink(missing_ok=True)
    for name in ("trusted-v1", "mcp-v1", "memory"):
        shutil.rmtree(home / name, ignore_errors=True)


@pytest.fixture
def provider(server):
    server.clear()
    yield server
    assert not server.faults


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(calling, "FIRST_DELAY_SECONDS", 0.001)


@pytest.fixture(scope="session")
def environment(home, server, tmp_path_factory):
    """For kernels: the stand-in as the model, and a home folder without the user's skills."""
    caches = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    return {
        **os.environ,
        "HOME": str(tmp_path_factory.mktemp("user")),
        "XDG_CACHE_HOME": caches,
        "PIKURI_MODEL": "openai/stand-in",
        "PIKURI_API_BASE": f"{server.url}/v1",
    }


@pytest.fixture
def new_kernel(tmp_path, environment, provider):
    """Starts kernels in `tmp_path`. A variable given as None is left out."""
    kernels = []

    def start(name="ipykernel7", load=True, **variables):
        merged = {k: v for k, v in (environment | variables).items() if v is not None}
        kernels.append(Kernel(tmp_path, merged, name))
        if load:
            kernels[-1].do("%load_ext jupyter_pikuri")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture(scope="session")
def shared_kernels(tmp_path_factory, environment):
    kernels = {}

    def get(name):
        if name not in kernels:
            folder = tmp_path_factory.mktemp(name)
            kernels[name] = Kernel(folder, environment | {"PIKURI_APPROVE": "all"}, name)
            kernels[name].do("import os, sys; sys.first_environment = dict(os.environ)")
        kernels[name].do(
            "import os, sys; os.environ.clear(); os.environ.update(sys.first_environment)\n"
            "get_ipython().config.pop('Pikuri', None)\n"
            "sys.last_value = None\n%reset -f\n%reload_ext jupyter_pikuri"
        )
        return kernels[name]

    yield get
    for kernel in kernels.values():
        kernel.close()


@pytest.fixture
def kernel(shared_kernels, provider):
    """A kernel with an empty namespace and conversation, which approves everything."""
    return shared_kernels("ipykernel7")


@pytest.fixture(params=["ipykernel6", "ipykernel7"])
def each_kernel(request, shared_kernels, provider):
    return shared_kernels(request.param)


@pytest.fixture
def project(tmp_path, environment, provider):
    return Project(tmp_path, environment)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=BROWSER_FLAGS)


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory, environment):
    server = Server(tmp_path_factory.mktemp("lab"), environment)
    yield server
    server.close()


@pytest.fixture
def lab(browser, lab_server, provider):
    lab = Lab(lab_server, browser.new_page(viewport={"width": 1100, "height": 900}))
    yield lab
    lab.close()


@pytest.fixture
def work(tmp_path):
    """A workspace, with room beside it for what lies outside."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def new_rig(work, monkeypatch):
    monkeypatch.setenv("HOME", str(work.parent / "user"))
    rigs = []

    def build(folder=work, **options):
        rigs.append(Rig(folder, **options))
        return rigs[-1]

    yield build
    for each in rigs:
        each.agent.close()


@pytest.fixture
def rig(new_rig):
    return new_rig()


@pytest.fixture
def site():
    with closing(Site()) as site:
        yield site
