// What every part of the page uses: its data, its elements and its numbers.

const byId = (id) => document.getElementById(id);
const parsed = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
const unpacked = new Map();

/** The page holds its data as blocks of gzipped JSON in Base64. Each is unpacked when it is first needed. */
function load(name) {
  if (!unpacked.has(name)) unpacked.set(name, parsed.then(() => unpack(name)));
  return unpacked.get(name);
}

function unpack(name) {
  const text = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** One item of a list that is packed in blocks. */
async function loadItem(name, index) {
  const { blockSize } = await load("summary");
  return (await load(`${name}-${Math.floor(index / blockSize)}`))[index % blockSize];
}

/** Characters that would hide or reverse the text around them are spelled out. */
function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (hidden) => `\\u{${hidden.codePointAt(0).toString(16)}}`);
}

/** An element, as in `el("p.quiet", "text")`. A string child is always text; null and false are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  const shown = children.flat().filter((child) => child !== null && child !== undefined && child !== false);
  element.append(...shown.map((child) => (child instanceof Node ? child : printable(String(child)))));
  return element;
}

function button(classes, onclick, ...children) {
  return Object.assign(el(`button${classes}`, ...children), { type: "button", onclick });
}

const tag = (tone, text) => el(`span.tag.${tone}`, text);

/** The folder is dimmed, so that the name stands out, and a line may break after any slash. */
function pathParts(path) {
  const names = path.split("/");
  const name = names.pop();
  return [el("span", names.flatMap((folder) => [`${folder}/`, el("wbr")])), name];
}

const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const count = (number) => WHOLE.format(number);
const compact = (number) => COMPACT.format(number);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const signed = (number, spell) => `${number < 0 ? "−" : "+"}${spell(Math.abs(number))}`;
const day = (seconds) => new Date(seconds * 1000).toJSON()?.split("T")[0] ?? "";
const moment = (seconds) => `${day(seconds)} ${new Date(seconds * 1000).toJSON()?.slice(-13, -8) ?? ""} UTC`;
const known = (value, spell) => (value === null ? null : spell(value));
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/** Only all is 100%, and only none is 0%. */
function percent(part, whole) {
  const share = (100 * part) / whole;
  return `${share === 0 || share === 100 ? share : Math.min(99, Math.max(1, Math.round(share)))}%`;
}

function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGTP"[power]}iB` : `${bytes} B`;
}
