// Each piece of visible text that is too small, cut off, broken within a word, or over another.
() => {
  const faults = [], width = document.documentElement.clientWidth, range = document.createRange();
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), inCharts = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim();
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    if (!text || !box.width) continue;
    const matrix = parent.getScreenCTM?.(), scale = matrix ? Math.sqrt(Math.abs(matrix.a * matrix.d - matrix.b * matrix.c)) : 1;
    const sizes = [getComputedStyle(parent), getComputedStyle(parent, "::before")].map((style) => parseFloat(style.fontSize));
    if (Math.min(...sizes) * scale < 11) faults.push(`small: ${text}`);
    if (box.left < -0.5 || box.right > width + 0.5) faults.push(`off the page: ${text}`);
    const room = parent.closest("td, th, figure")?.getBoundingClientRect();
    if (room && (box.left < room.left - 2 || box.right > room.right + 2)) faults.push(`spills: ${text}`);
    for (const word of parent.closest("pre") ? [] : node.data.matchAll(/[\p{L}\d][\p{L}\d,.]+/gu)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push(`broken: ${word[0]}`);
    }
    if (!matrix) continue;
    const meets = (other) => box.left < other.right && other.left < box.right && box.top + 2 < other.bottom && other.top + 2 < box.bottom;
    if (inCharts.some(meets)) faults.push(`overprinted: ${text}`);
    inCharts.push(box);
  }
  for (const holder of document.querySelectorAll(".scroll")) {
    if (holder.scrollWidth > holder.clientWidth + 1) faults.push(`too wide: ${holder.innerText.slice(0, 40)}`);
  }
  return faults;
}
