"""Pack the plugin for QGIS's "Install from ZIP": `python qgis_plugin/make_zip.py [FILE.zip]`.

The zip carries rsclust's wheel, and pip's to install it, since QGIS's Python may have no pip.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PLUGIN = Path(__file__).resolve().with_name("rsclust_qgis")
ROOT = PLUGIN.parents[1]

if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist" / "rsclust_qgis.zip"
    with tempfile.TemporaryDirectory() as wheels:
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels]
        if subprocess.run([*pip, str(ROOT), "pip>=24.2"]).returncode:
            sys.exit("The wheels could not be made; pip's message is above.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(filter(Path.is_file, PLUGIN.iterdir())):
                archive.write(path, f"{PLUGIN.name}/{path.name}")
            for path in sorted(Path(wheels).iterdir()):
                archive.write(path, f"{PLUGIN.name}/wheels/{path.name}")
    print(f"Wrote {target}")
