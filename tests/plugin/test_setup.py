"""How the plugin finds and installs the program. None of this needs QGIS or a package index."""

import ensurepip
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT

sys.path.append(str(ROOT / "qgis_plugin"))
from rsclust_qgis import environment, places, processes

LIBRARIES = ("numba", "pyogrio", "rasterio", "shapely")


class Feedback:
    """Keeps what it is told, and cancels at the first text that holds `cancel_at`."""

    def __init__(self, cancel_at=None):
        self.lines, self._cancel_at = [], cancel_at

    def __getattr__(self, name):
        return lambda told: self.lines.append(str(told))

    def isCanceled(self):
        return bool(self._cancel_at) and any(self._cancel_at in line for line in self.lines)


def write_wheel(folder, name, modules, metadata=""):
    about = f"{name}-1.dist-info"
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for module, code in modules.items():
            wheel.writestr(f"{module}.py", code)
        wheel.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{metadata}"
        )
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{about}/RECORD", "")


@pytest.fixture
def carry(tmp_path, monkeypatch):
    """Puts a small stand-in for rsclust in the plugin, with pip set to look only in that folder."""
    pips = list(Path(ensurepip.__file__).parent.glob("*/pip-*.whl"))
    if not pips:
        pytest.skip("this Python has no wheel of pip")
    (wheels := tmp_path / "wheels").mkdir()
    shutil.copy(pips[0], wheels)
    write_wheel(wheels, "onnxruntime", {"onnxruntime": ""})
    monkeypatch.setattr(environment, "WHEELS", wheels)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", wheels.as_uri())

    def carry(says, needs="onnxruntime; extra == 'pretrained'", libraries=LIBRARIES):
        modules = {"rsclust": f"def main(): print({says!r})", **dict.fromkeys(libraries, "")}
        metadata = f"Provides-Extra: pretrained\nRequires-Dist: {needs}\n"
        write_wheel(wheels, "rsclust", modules, metadata)

    return carry


@pytest.fixture
def home(tmp_path):
    return tmp_path / "Zoë's profile" / "rsclust"


def test_an_update_replaces_the_installation_only_once_it_works(carry, home, monkeypatch):
    for name in ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET"):
        monkeypatch.setenv(name, os.path.abspath("of QGIS"))
    monkeypatch.setenv("PIP_USER", "1")
    carry("first")
    first = environment.install(home, ["pretrained"], sys.executable, Feedback())
    assert environment.installed(home) == (first, ["pretrained"], True)

    for broken, cancel_at, saying in [
        ({"needs": "absent"}, None, "No matching distribution found for absent"),
        ({"libraries": ()}, None, "No module named 'numba'"),
        ({}, "Processing", "Cancelled"),
    ]:
        carry("second", **broken)
        with pytest.raises(
            processes.Failure, match=f"{saying}.* earlier installation is unchanged"
        ):
            environment.install(home, [], sys.executable, Feedback(cancel_at))
        assert environment.installed(home) == (first, ["pretrained"], False)
        assert processes.answer_of([first]) == "first" and len(os.listdir(home)) == 1

    second = environment.install(home, [], sys.executable, Feedback())
    assert environment.installed(home) == (second, ["pretrained"], True)
    assert processes.answer_of([second]) == "second" and len(os.listdir(home)) == 1
    assert environment.remove(home) and not home.exists() and not os.path.exists("of QGIS")


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and a shell script")
def test_an_old_python_is_passed_over_and_only_the_plugins_folders_go(carry, home, monkeypatch):
    old = Path("python3.9").absolute()
    pretence = "import sys; sys.version_info = (3, 9); exec(sys.argv[1])"
    old.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretence}" "$3"\n')
    old.chmod(0o755)
    carry("first")
    with pytest.raises(processes.Failure, match=r"3\.11 or later.* Nothing was installed"):
        environment.install(home, [], str(old), Feedback())
    assert not home.exists()

    monkeypatch.setattr(places, "pythons", lambda: [str(old), sys.executable])
    made = Path(environment.install(home, [], "", feedback := Feedback())).parents[1]
    assert f"Passed over: {old} failed (older than 3.11)." in feedback.lines
    shutil.copytree(made, "elsewhere", symlinks=True)
    (home / "link").symlink_to(os.path.abspath("elsewhere"))
    (home / "mine").mkdir()
    assert environment.remove(home) and not environment.remove(home)
    assert sorted(os.listdir(home)) == ["link", "mine"] and os.path.exists("elsewhere/pyvenv.cfg")


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Pretends to be a system with one file, in a user's folder with awkward letters."""

    def pretend(platform, file):
        user = tmp_path / "user [1]"
        (path := user / file).parent.mkdir(parents=True)
        path.touch()
        folders = {"HOME": "", "USERPROFILE": "", "PATH": "on_path", "PIPX_BIN_DIR": "pipx"}
        folders |= {"APPDATA": "Roaming", "LOCALAPPDATA": "Local", "PROGRAMDATA": "ProgramData"}
        for name, folder in folders.items():
            monkeypatch.setenv(name, str(user / folder))
        (user / ".conda").mkdir(exist_ok=True)
        (user / ".conda/environments.txt").write_text(f"{user / 'listed'}\n", "utf-8")
        monkeypatch.setattr(sys, "platform", platform)
        return user, str(path)

    return pretend


@pytest.mark.parametrize(
    ("platform", "file"),
    [
        ("linux", "on_path/rsclust"),
        ("linux", ".local/bin/rsclust"),
        ("linux", "pipx/rsclust"),
        ("linux", "listed/bin/rsclust"),
        ("darwin", "miniforge3/envs/maps/bin/rsclust"),
        ("darwin", "Library/Python/3.12/bin/rsclust"),
        ("win32", ".local/bin/rsclust.exe"),
        ("win32", "ProgramData/miniconda3/envs/maps/Scripts/rsclust.exe"),
        ("win32", "Local/Programs/Python/Python312/Scripts/rsclust.exe"),
        ("win32", "Roaming/Python/Python313/Scripts/rsclust.exe"),
    ],
)
def test_the_program_is_found_in_the_usual_places(system, platform, file):
    _, path = system(platform, file)
    assert path in places.programs()


def test_a_program_in_the_working_folder_is_not_taken(system, monkeypatch):
    user, _ = system("linux", "data/rsclust")
    monkeypatch.chdir(user / "data")
    monkeypatch.setenv("PATH", f".{os.pathsep}")
    assert not [path for path in places.programs() if os.path.samefile(path, "rsclust")]


@pytest.mark.parametrize(
    ("platform", "qgis", "prefix", "file"),
    [
        ("win32", "bin/qgis-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
        ("darwin", "MacOS/QGIS", "Frameworks", "MacOS/bin/python3"),
        ("darwin", "MacOS/QGIS", "Frameworks", "MacOS/python3.12"),
    ],
)
def test_qgis_is_not_taken_for_its_python(system, monkeypatch, platform, qgis, prefix, file):
    user, path = system(platform, file)
    monkeypatch.setattr(sys, "executable", str(user / qgis))
    monkeypatch.setattr(sys, "base_prefix", str(user / prefix))
    assert places.pythons()[0] == path


def test_closing_the_programs_input_stops_it_and_leaves_nothing(land, monkeypatch):
    before, feedback = set(os.listdir()), Feedback("Evolving")
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import rsclust.__main__"
    words = [sys.executable, "-c", start, "galsd", "scene.tif", "--generations", "100000"]
    words += ["-o", "map.tif", "--progress"]
    # As on Windows, ending the process gives it no time to tidy.
    monkeypatch.setattr("subprocess.Popen.terminate", lambda process: process.kill())
    variables = {"RSCLUST_STOP_WITH_STDIN": "1"}
    assert processes.follow(words, feedback, print, feedback.pushInfo, variables, 30) == 143
    assert set(os.listdir()) == before
