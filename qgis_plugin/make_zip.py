"""Pack the plugin for QGIS's "Install from ZIP": `python qgis_plugin/make_zip.py FILE.zip`."""

import sys
import zipfile
from pathlib import Path

PLUGIN = Path(__file__).with_name("rsclust_qgis")

if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(filter(Path.is_file, PLUGIN.iterdir())):
            archive.write(path, f"{PLUGIN.name}/{path.name}")
    print(f"Wrote {target}")
