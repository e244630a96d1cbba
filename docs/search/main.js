// Replaces MkDocs's search, which needs a web server. It lists the sections that hold every word.
const query = new URLSearchParams(location.search).get("q") ?? "";
const results = document.getElementById("mkdocs-search-results");

/**
 * @param {string} tag
 * @param {Record<string, string>} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * search/index.js calls this. The index has each whole page, and then each of its sections.
 * @param {{location: string, title: string, text: string}[]} entries
 */
function showResults(entries) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = (/** @type {string} */ text) =>
    words.every((word) => text.toLowerCase().includes(word));
  const pages = new Map(entries.map(({ location, title }) => [location, title]));
  const found = entries
    .filter(({ location, title, text }) => location.includes("#") && holds(`${title} ${text}`))
    .sort((a, b) => Number(holds(b.title)) - Number(holds(a.title)))
    .map(({ location, title, text }) => {
      const page = pages.get(location.split("#")[0]);
      const link = element("a", { href: location }, page === title ? title : `${page}: ${title}`);
      const start = Math.max(0, text.toLowerCase().indexOf(words[0]) - 80);
      const excerpt = `…${text.slice(start, start + 240)}…`;
      return element("article", {}, element("h3", {}, link), element("p", {}, excerpt));
    });
  results?.replaceChildren(...(words.length && found.length ? found : ["Nothing was found."]));
}

if (results) {
  Object.assign(window, { showResults });
  document.getElementById("mkdocs-search-query")?.setAttribute("value", query);
  document.head.append(element("script", { src: "search/index.js" }));
}
