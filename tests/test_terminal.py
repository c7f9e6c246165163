"""Terminal IPython, on a real pseudo-terminal."""

import sys

import pexpect
from support.provider import HANG, Say, python


def test_a_clean_text_form_with_approval_and_interrupt(environment, provider, tmp_path):
    code = "import os\nprint(6 * 7)\nos.system('echo from' 'shell')\nimport matplotlib.pyplot as p\np.plot([1]);"
    provider.will(python(code), "It is **42**.", Say(["Half", HANG]))
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--ext=jupyter_pikuri"]
    variables = environment | {"MPLBACKEND": "agg", "PIKURI_VISION": "1"}
    shell = pexpect.spawn(
        sys.executable, arguments, env=variables, cwd=tmp_path, encoding="utf-8", timeout=60
    )
    try:
        shell.expect_exact("In [1]:")
        shell.sendline("%%agent\nWhat is it?\n\n")
        shell.expect_exact("[y] Allow")
        assert "> run_python\r\n  | import os" in shell.before
        shell.sendline("y")
        shell.expect_exact("cost unknown")
        shown = shell.before
        assert shown.count("    42\r\n") == shown.count("    fromshell\r\n") == 1
        assert "It is **42**." in shown and "\x1b" not in shown and "<div" not in shown
        assert provider.requests[1].last[1]["type"] == "image_url"
        shell.sendline("%%agent\nAgain\n\n")
        shell.expect_exact("Half")
        shell.sendintr()
        shell.expect_exact("Agent turn cancelled.")
        assert "Traceback" not in shell.before and provider.hung_up.wait(10)
    finally:
        shell.close(force=True)
