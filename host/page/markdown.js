// Of Markdown: headings, lists, tables, quotes, rules, code, bold and italics. Links and HTML stay text.

const FENCE = /^( *)(`{3,}|~{3,})[^`]*$/;
const HEADING = /^ {0,3}(#{1,6}) +(\S.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +(?=\S)/;
const SPAN = /(`[^`\n]+`|\*\*(?:[^*\n]|\*(?!\*))+\*\*|(?<![\w*])\*[^*\s](?:[^*\n]*[^*\s])?\*(?![\w*]))/;
const DEEPEST_BLOCK = 16;

const indentOf = (line) => line.search(/\S|$/);
const unindented = (line, most) => line.slice(Math.min(most, indentOf(line)));

function spans(text) {
  return text.split(SPAN).map((piece, place) => {
    if (place % 2 === 0) return piece;
    if (piece[0] === "`") return element("code", {}, piece.slice(1, -1));
    return piece[1] === "*" ? element("b", {}, ...spans(piece.slice(2, -2))) : element("i", {}, ...spans(piece.slice(1, -1)));
  });
}

const cellsOf = (line) =>
  line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));

// Each `read` method starts at the current line. It takes a block's lines and gives its node, or gives nothing.
class BlockReader {
  #lines;
  #depth;
  #at = 0;

  constructor(lines, depth) {
    this.#lines = lines;
    this.#depth = depth;
  }

  blocks() {
    const nodes = [];
    for (this.#skipBlanks(); this.#line !== undefined; this.#skipBlanks()) {
      nodes.push(this.#readCode() ?? this.#readLine() ?? this.#readTable() ?? this.#readNested() ?? this.#readParagraph());
    }
    return nodes;
  }

  get #line() {
    return this.#lines[this.#at];
  }

  #takeWhile(fits) {
    const start = this.#at;
    while (this.#line !== undefined && fits(this.#line)) this.#at++;
    return this.#lines.slice(start, this.#at);
  }

  #skipBlanks() {
    this.#takeWhile((line) => !line.trim());
  }

  #inner(lines) {
    return new BlockReader(lines, this.#depth + 1).blocks();
  }

  // A block that is still open runs to the end.
  #readCode() {
    const [, indent, fence] = this.#line.match(FENCE) ?? [];
    if (!fence) return;
    this.#at++;
    const lines = this.#takeWhile((line) => !line.trim().startsWith(fence) || line.trim().replaceAll(fence[0], ""));
    this.#at++;
    return element("pre", {}, lines.map((line) => unindented(line, indent.length)).join("\n"));
  }

  #readLine() {
    const [, marks, title] = this.#line.match(HEADING) ?? [];
    if (!marks && !RULE.test(this.#line)) return;
    this.#at++;
    return marks ? element(`h${Math.min(marks.length + 3, 6)}`, {}, ...spans(title)) : element("hr");
  }

  #startsTable() {
    const under = this.#lines[this.#at + 1];
    if (!under?.includes("|")) return false;
    const dashes = cellsOf(under);
    return dashes.every((cell) => /^:?-+:?$/.test(cell)) && dashes.length === cellsOf(this.#line).length;
  }

  #readTable() {
    if (!this.#startsTable()) return;
    const [head, dashes, ...rows] = this.#lines.slice(this.#at, (this.#at += 2)).concat(this.#takeWhile((line) => line.includes("|")));
    const sides = cellsOf(dashes).map((cell) => (!cell.endsWith(":") ? "" : cell.startsWith(":") ? "center" : "right"));
    const row = (tag, line) =>
      element("tr", {}, ...cellsOf(line).map((cell, column) => element(tag, { className: sides[column] ?? "" }, ...spans(cell))));
    const body = element("tbody", {}, ...rows.map((line) => row("td", line)));
    return element("div", { className: "table" }, element("table", {}, element("thead", {}, row("th", head)), body));
  }

  #readNested() {
    if (this.#depth === DEEPEST_BLOCK) return;
    if (ITEM.test(this.#line)) return this.#readList();
    if (!QUOTE.test(this.#line)) return;
    const lines = this.#takeWhile((line) => QUOTE.test(line));
    return element("blockquote", {}, ...this.#inner(lines.map((line) => line.replace(QUOTE, ""))));
  }

  // Whatever is indented further than an item's mark belongs to it.
  #readList() {
    const numberOf = (item) => parseInt(item[2]);
    let item = this.#line.match(ITEM);
    const isPlain = isNaN(numberOf(item));
    const list = isPlain ? element("ul") : element("ol");
    for (; item && isNaN(numberOf(item)) === isPlain && !RULE.test(this.#line); item = this.#line?.match(ITEM)) {
      const [{ length: width }, indent] = item;
      const first = this.#lines[this.#at++].slice(width);
      const rest = this.#takeWhile((line) => !line.trim() || indentOf(line) > indent.length);
      const node = element("li", {}, ...this.#inner([first, ...rest.map((line) => unindented(line, width))]));
      // The model's own numbers, unless it gives each item a 1.
      if (!isPlain && (numberOf(item) !== 1 || !list.firstChild)) node.value = numberOf(item);
      list.append(node);
    }
    return list;
  }

  #readParagraph() {
    const first = this.#lines[this.#at++];
    const goesOn = (line) => line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line)) && !this.#startsTable();
    return element("p", { className: "text" }, ...spans([first, ...this.#takeWhile(goesOn)].join("\n")));
  }
}

const formatted = (text) => new BlockReader(text.split(/\r?\n/), 0).blocks();

