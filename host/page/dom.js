// The page's scripts are joined into one module. Strings only ever become text nodes, never markup.

const $ = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const count = (number) => Math.round(number).toLocaleString("en");
const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;

function bytes(number) {
  const power = Math.min(3, Math.floor(Math.log2(number || 1) / 10));
  return `${(number / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

