import pytest
from support.provider import python

from jupyter_pikuri import trust
from jupyter_pikuri.settings import (
    SettingsError,
    read_file,
    remember,
    remember_model,
    resolve,
    user_file,
)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "pikuri.toml"


def in_force(project, config=(), flags=()):
    return resolve(project.parent / "notebooks", dict(config), dict(flags))


def test_the_order_of_the_layers(project, monkeypatch):
    seen = [in_force(project).settings.max_steps]
    for change in (
        lambda: user_file().write_text("max_steps = 40"),
        lambda: project.write_text("max-steps = 30"),
        lambda: monkeypatch.setenv("PIKURI_MAX_STEPS", "20"),
    ):
        change()
        seen.append(in_force(project).settings.max_steps)
    seen.append(in_force(project, {"max_steps": 10}).settings.max_steps)
    seen.append(in_force(project, {"max_steps": 10}, {"max_steps": "5"}).settings.max_steps)
    assert seen == [50, 40, 30, 20, 10, 5]


@pytest.mark.parametrize(
    "line",
    [
        'approve = "all"',
        'api_base = "http://127.0.0.1:9/v1"',
        'model = "openai/gpt-4o"',
        'model = "local/a/b"',
        "max_cost = 50",
        "max_steps = 500",
    ],
)
def test_a_looser_project_setting_waits_for_trust_each_time(line, project):
    user_file().write_text('model = "ollama_chat/qwen3"')
    own, name = in_force(project).settings, line.split()[0]
    project.write_text(line)
    assert (in_force(project).settings, in_force(project).withheld) == (own, [name])
    trust.grant(project, line)
    assert in_force(project).settings != own and in_force(project).withheld == []
    project.write_text(f"{line}\n# edited")
    assert in_force(project).settings == own


def test_a_stricter_project_setting_needs_no_trust(project):
    project.write_text('approve = "read-only"\nmax_cost = 0.5')
    assert (in_force(project).settings.approve, in_force(project).withheld) == ("read-only", [])


def test_a_model_waits_with_its_endpoint(project):
    user_file().write_text('model = "openai/gpt-4o"')
    project.write_text('model = "openai/private"\napi_base = "http://127.0.0.1:9/v1"')
    assert in_force(project).withheld == ["api_base", "model"]


def test_a_saved_endpoint_never_gets_another_providers_key(project):
    remember(model="ollama_chat/qwen3", api_base="http://127.0.0.1:9")
    assert in_force(project, flags={"model": "ollama_chat/other"}).settings.api_base
    assert in_force(project, flags={"model": "anthropic/claude"}).settings.api_base is None


def test_remembering_keeps_the_rest_of_the_file():
    user_file().write_text("# Mine\nmax_steps = 7  # few\napi-base = 'http://127.0.0.1:9'\n")
    remember(model="a/b", api_base=None)
    assert user_file().read_text() == '# Mine\nmax_steps = 7  # few\nformat = 1\nmodel = "a/b"\n'


def test_a_file_as_windows_saves_it(project):
    project.write_bytes(b'\xef\xbb\xbfapprove = "Read_Only"\r\nmax_cost = "$1.50"\r\n')
    assert read_file(project)[0] == {"approve": "read-only", "max_cost": 1.5}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"model = openai/x", "line 1"),
        (b"modle = 'x'", "Did you mean model?"),
        (b"api_key = 'x'", "Keys belong in the environment"),
        (b"format = 2", "Upgrade"),
        (b"timeout = nan", "number above 0"),
        (b"api_base = 'localhost:8080'", "must be a URL"),
        ("model = 'x'".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_never_overwritten(data, words):
    user_file().write_bytes(data)
    with pytest.raises(SettingsError, match=words.replace("?", r"\?")) as error:
        remember(model="a/b")
    assert str(user_file()) in str(error.value) and user_file().read_bytes() == data


def test_trust_in_a_kernel(new_kernel, provider, project):
    project.write_text('approve = "all"')
    kernel = new_kernel()
    provider.will(python("1"), python("1"), "Done")
    ran = kernel.run("%%agent\nGo")
    assert "needs approval" in ran.error and "waits for %agent trust" in ran.text
    assert "approve  all" in kernel.do("%agent trust").printed
    kernel.do("%%agent\nGo")


NO_MODEL = {"PIKURI_MODEL": None, "PIKURI_API_BASE": None, "ANTHROPIC_API_KEY": "made-up-key-1"}


def test_headless_with_no_model_fails_with_the_choices(new_kernel, provider):
    provider.pages["/api/tags"] = {"models": [{"name": "qwen3:8b"}, {"name": "nomic-embed-text"}]}
    provider.pages["/v1/models"] = {"data": [{"id": "tiny.gguf"}]}
    ran = new_kernel(**NO_MODEL).run("%%agent\nHi")
    choices = "anthropic/claude-sonnet-5-5, ollama_chat/qwen3:8b, llamafile/tiny.gguf, local."
    assert choices in ran.error and provider.requests == [] and not user_file().exists()


def test_the_choice_is_remembered(new_kernel, provider):
    provider.pages["/v1/models"] = {"data": [{"id": "tiny.gguf"}]}
    provider.will("One", "Two")
    variables = NO_MODEL | {"OPENAI_API_KEY": "made-up-key-2"}
    assert "One" in new_kernel(**variables).run("%%agent\nHi", answers=["3"]).text
    assert "Two" in new_kernel(**variables).do("%%agent\nHi").text
    assert provider.requests[1].body["model"] == "tiny.gguf"
    assert "authorization" not in provider.requests[1].headers


def test_choosing_a_model_keeps_the_users_gateway_but_not_another_providers():
    user_file().write_text('api_base = "http://127.0.0.1:9/v1"')
    remember_model("openai/gpt-4o")
    assert read_file(user_file())[0]["api_base"] == "http://127.0.0.1:9/v1"
    remember_model("anthropic/claude")
    assert read_file(user_file())[0] == {"model": "anthropic/claude"}
