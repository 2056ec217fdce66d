// Making elements, and writing numbers. Text reaches the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function button(className, label, onClick) {
  const made = element("button", className, label);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

// Leaves alone the children that are unchanged, so that a selection in them outlasts a refresh.
function fill(parent, ...children) {
  children.forEach((child, i) => {
    const next = typeof child === "string" ? document.createTextNode(child) : child;
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (!old.isEqualNode(next)) old.replaceWith(next);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const NONE = "–";
const count = (value) => Math.round(value).toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const span = (first, last) => (first === last ? count(first) : `${count(first)}–${count(last)}`);
const exponential = (value, digits) => value.toExponential(digits).replace(/\.?0*e\+?/, "e");

// Four significant digits.
function figure(value) {
  if (value === null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return exponential(value, 3);
  return size >= 1000 || size === 0 ? count(value) : value.toPrecision(4);
}

// Three significant digits, in the largest unit that fits.
function scaled(value, units) {
  if (value === null) return NONE;
  let unit = 0;
  while (Math.abs(value) >= 999.5 * 1000 ** unit && unit + 1 < units.length) unit++;
  return Number((value / 1000 ** unit).toPrecision(3)) + units[unit];
}

const compact = (value) => scaled(value, ["", "k", "M", "B"]);
const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB", " PB"]);

function duration(seconds) {
  if (seconds === null) return NONE;
  if (seconds === 0) return "0 s";
  if (seconds < 59.5) return scaled(seconds * 1e6, [" µs", " ms", " s"]);
  const [size, large, small, ratio] =
    seconds < 3599.5 ? [1, "min", "s", 60] : seconds < 86370 ? [60, "h", "min", 60] : [3600, "d", "h", 24];
  const parts = Math.round(seconds / size);
  return `${count(Math.floor(parts / ratio))} ${large}` + (parts % ratio ? ` ${parts % ratio} ${small}` : "");
}

// For a time that is still running, whose fractions would only flicker.
const roughly = (seconds) => (seconds !== null && seconds < 1 ? "<1 s" : duration(seconds && Math.round(seconds)));

function clock(unixSeconds, withDate) {
  const style = withDate ? { dateStyle: "medium", timeStyle: "short" } : { timeStyle: "short" };
  const date = new Date(unixSeconds * 1000);
  return Number.isNaN(date.getTime()) ? NONE : date.toLocaleString(undefined, style);
}

const legendKey = (tone, label, value) => element("span", `key ${tone}`, label, element("b", "", value));
