const lanes = [...document.querySelectorAll("section")];
document.querySelector("input").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const lane of lanes) {
    const [agent, ...rows] = lane.children;
    for (const row of rows) {
      row.searched ??= `${agent.textContent} ${row.textContent}`.toLowerCase();
      row.hidden = !words.every((word) => row.searched.includes(word));
    }
    lane.hidden = rows.every((row) => row.hidden);
  }
});
