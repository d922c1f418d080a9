"""The built wheel, run as the installed command."""

import subprocess
import sys
import zipfile

from hatchling.build import build_wheel

from tests.support import ROOT, user


def test_the_wheel_works_outside_the_checkout(box, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/forkmind/py.typed").exists()
    box.env["PYTHONPATH"] = str(tmp_path / "site")
    where = subprocess.check_output([sys.executable, "-c", "import forkmind; print(forkmind.__file__)"], env=box.env)
    assert where.decode().startswith(str(tmp_path / "site"))
    reply = box.start(installed=True).chat(user("hi"))
    assert box.json("show", installed=True)["id"] == reply.id
