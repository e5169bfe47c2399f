// The search reads a leading hyphen as "without this word", so an option would find nothing.
document.addEventListener("input", ({ target }) => {
  const words = target.value.replace(/(^|\s)-+(?=\w)/g, "$1");
  if (target.name === "q" && words !== target.value) target.value = words;
});
