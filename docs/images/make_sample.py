"""Draw sample.png from the repository root, after the README's example has made output/cover.tif."""

import numpy as np
import rasterio
from PIL import Image, ImageDraw

with rasterio.open("sample_data/scene.tif") as scene:
    colours = np.dstack(scene.read([3, 2, 1]))
with rasterio.open("output/cover.tif") as cover:
    codes, palette = cover.read(1), cover.colormap(1)
imagery = 255 * np.clip(colours / 2200, 0, 1) ** 0.7
classes = np.array([palette[code][:3] for code in range(256)])[codes]
imagery[codes == 0] = classes[codes == 0] = 255

page = Image.new("RGB", (930, 400), "white")
page.paste(Image.fromarray(imagery.astype("uint8")), (0, 0))
page.paste(Image.fromarray(classes.astype("uint8")), (410, 0))
pen = ImageDraw.Draw(page)
for code, name in enumerate(
    ["water", "forest", "grassland", "cropland", "bare soil", "built-up"], 1
):
    pen.rectangle((822, 24 * code - 16, 836, 24 * code - 2), palette[code][:3])
    pen.text((844, 24 * code - 18), name, "black", font_size=14)
page.save("docs/images/sample.png", optimize=True)
