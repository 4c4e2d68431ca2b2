const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Scrolls only the line's own pane, never a notebook around the page.
function reveal(line) {
  const code = line.closest(".code");
  const below = line.offsetTop + line.offsetHeight - code.clientHeight;
  if (code.scrollTop > line.offsetTop || code.scrollTop < below) {
    code.scrollTop = line.offsetTop - code.clientHeight / 3;
  }
}

function pointAt(line) {
  for (const old of all(".marked, .current")) old.classList.remove("marked", "current");
  line.classList.add("current");
  if (!line.dataset.origin) return;
  for (const code of all(".code")) {
    const twins = all(`[data-origin="${line.dataset.origin}"]`, code);
    for (const twin of twins) twin.classList.add("marked");
    if (twins.length && !code.contains(line)) reveal(twins[0]);
  }
}

// The item that a key moves to, if it is one that moves.
function stepped(items, from, key, back, forward) {
  const at = items.indexOf(from);
  const to = {[back]: at - 1, [forward]: at + 1, Home: 0, End: items.length - 1}[key];
  return to === undefined ? null : items[Math.min(Math.max(to, 0), items.length - 1)];
}

for (const code of all(".code")) {
  for (const type of ["mousemove", "click"]) {
    code.addEventListener(type, (event) => {
      const line = event.target.closest(".line");
      if (line && !line.classList.contains("current")) pointAt(line);
    });
  }
  code.addEventListener("keydown", (event) => {
    const from = code.querySelector(".current") || code.querySelector(".marked");
    const line = stepped(all(".line", code), from, event.key, "ArrowUp", "ArrowDown");
    if (!line) return;
    event.preventDefault();
    pointAt(line);
    reveal(line);
  });
}

const tabs = all("[role=tab]");

function choose(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  chosen.focus();
  all("[role=tabpanel]:not([hidden]) .marked").slice(0, 1).forEach(reveal);
}

for (const tab of tabs) {
  tab.addEventListener("click", () => choose(tab));
  tab.addEventListener("keydown", (event) => {
    const next = stepped(tabs, tab, event.key, "ArrowLeft", "ArrowRight");
    if (!next) return;
    event.preventDefault();
    choose(next);
  });
}

for (const button of all(".copy")) {
  button.addEventListener("click", async () => {
    const code = button.closest(".pane").querySelector(".code");
    const text = (excerpt) => all(".line", excerpt).map((line) => line.textContent + "\n").join("");
    try {
      await navigator.clipboard.writeText(all(".excerpt", code).map(text).join("\n\n"));
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);  // a page that is not secure has no clipboard
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
