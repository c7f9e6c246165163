"""`pikuri doctor`."""

import os

from support.provider import Fail


def test_a_sound_set_up_passes_and_leaves_no_host(project, provider, tmp_path):
    provider.will("OK")
    own = {"PIKURI_HOME": str(tmp_path / "own")}
    lines = project.pikuri("doctor", "--kernel", "ipykernel7", **own).splitlines()
    parts = ["settings", "store", "host", "model", "kernel", "extension", "sandbox"]
    assert [line.split()[:2] for line in lines] == [["ok", part] for part in parts]
    assert "No model host" in project.pikuri("host", "status", **own)


def test_each_fault_comes_with_its_remedy(project, provider, tmp_path):
    provider.will(Fail(401))
    (config := tmp_path / "config" / "labconfig").mkdir(parents=True)
    (config / "page_config.json").write_text('{"disabledExtensions": {"jupyter_pikuri": true}}')
    broken = {"PATH": os.devnull, "JUPYTER_CONFIG_DIR": str(config.parent)}
    said = project.pikuri("doctor", "--kernel", "without-package", expect=1, **broken)
    remedies = (
        "Set OPENAI_API_KEY",
        "has no jupyter_pikuri. Install",
        "labextension enable",
        "package `bubblewrap`",
    )
    assert [remedy for remedy in remedies if remedy not in said] == []
    (tmp_path / "pikuri.toml").write_text("modle = 'a'")
    said = project.pikuri("doctor", "--kernel", "none", expect=1)
    assert "Did you mean model" in said and "Pass --kernel one of" in said
