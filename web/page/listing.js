// A list with a search box, sortable columns and pages. The service does the searching, sorting and paging.

import { recall, remember } from "./address.js";
import { find, having, make, update } from "./dom.js";
import { number } from "./format.js";

/** @import { Page } from "./service.js" */

const TYPING_PAUSE_MS = 150;

/** Columns that sort upwards at the first click. The rest put the largest first. */
const ASCENDING_FIRST = ["name", "state", "available"];

/**
 * @template Row
 * @typedef {object} Options
 * @property {(row: Row) => HTMLElement} row
 * @property {(row: Row) => string} key Tells a row from the others, whatever its figures.
 * @property {string} whenEmpty
 * @property {() => void} changed Called when the viewer wants other rows.
 */

/** @template Row */
export class Listing {
  #page = 0;
  #pages = 1;
  /** @type {Row[]} */
  #shown = [];
  /** The viewer has asked for other rows, and not got them yet. */
  #isChanging = false;
  /** @type {Element | undefined} */
  #pointedAt;
  #range = make("span.range.quiet");
  #previous = make("button.previous", "Previous");
  #next = make("button.next", "Next");
  #empty = make("p.empty");
  #heldBack = make("small.held-back");
  #pager;
  #section;
  #rows;
  #search;
  #attention;
  #options;

  /**
   * @param {string} name The section's ID, and the prefix of its query parameters.
   * @param {Options<Row>} options
   */
  constructor(name, options) {
    this.#section = find(`#${name}`);
    this.#rows = find(".rows", this.#section);
    this.#search = /** @type {HTMLInputElement} */ (find("[type=search]", this.#section));
    this.#attention = /** @type {HTMLInputElement | null} */ (this.#section.querySelector("[type=checkbox]"));
    this.#options = options;
    this.#pager = having(make("nav.pager", this.#range, this.#previous, this.#next), {
      "aria-label": `Pages of ${name}`,
      hidden: "",
    });
    this.#section.append(this.#empty, this.#pager, this.#heldBack);
    this.#recallChoices();
    this.#listen();
  }

  #listen() {
    let typing = 0;
    this.#section.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => this.#turnTo(0), TYPING_PAUSE_MS);
    });
    this.#previous.addEventListener("click", () => this.#turnTo(this.#page - 1));
    this.#next.addEventListener("click", () => this.#turnTo(this.#page + 1));
    for (const header of this.#headers()) {
      find("button", header).addEventListener("click", () => this.#toggleOrder(header));
    }
    this.#rows.addEventListener("pointerover", ({ target }) => {
      this.#pointedAt = this.#rowWith(target);
    });
    this.#rows.addEventListener("pointerleave", () => {
      this.#pointedAt = undefined;
    });
  }

  /** The row that is under the pointer or has the focus. */
  get rowInUse() {
    return this.#rowWith(this.#pointedAt) ?? this.#rowWith(document.activeElement);
  }

  /** @param {URLSearchParams} query */
  addTo(query) {
    for (const [name, value] of this.#choices()) {
      if (value) query.set(name, value);
    }
  }

  /** @param {Page<Row>} page */
  show({ rows, first, matching, all, page, pages }) {
    if (this.rowInUse && !this.#isChanging) return this.#showWithoutMoving(rows);
    this.#isChanging = false;
    this.#shown = rows;
    this.#pages = pages;
    this.#page = Math.min(this.#page, pages - 1);
    update(this.#rows, ...rows.map(this.#options.row));
    update(this.#heldBack);
    update(this.#empty, matching === 0 && (all === 0 ? this.#options.whenEmpty : "Nothing matches."));
    update(this.#range, `${number(first + 1)}–${number(first + rows.length)} of ${number(matching)}`);
    this.#pager.hidden = pages === 1;
    // Not `disabled`, which would take the keyboard's focus away on the last page.
    having(this.#previous, { "aria-disabled": `${page === 0}` });
    having(this.#next, { "aria-disabled": `${page === pages - 1}` });
  }

  /**
   * Gives the rows that are shown their new figures. One that has left the page stays, faded, and none is added.
   * @param {Row[]} rows
   */
  #showWithoutMoving(rows) {
    const { key, row } = this.#options;
    const newer = new Map(rows.map((it) => [key(it), it]));
    this.#shown = this.#shown.map((it) => newer.get(key(it)) ?? it);
    this.#shown.forEach((it, position) => {
      const element = this.#rows.children[position];
      if (!element) return;
      const wanted = row(it);
      element.className = wanted.className;
      element.classList.toggle("gone", !newer.has(key(it)));
      update(element, ...wanted.childNodes);
    });
    const wouldMove = rows.map(key).join("\n") !== this.#shown.map(key).join("\n");
    update(this.#heldBack, wouldMove && "The rows stay in place until you leave them.");
  }

  /** @param {EventTarget | null | undefined} target */
  #rowWith(target) {
    return [...this.#rows.children].find((row) => target instanceof Node && row.contains(target));
  }

  #headers() {
    return [...this.#section.querySelectorAll("th")].filter((header) => header.querySelector("[data-sort]"));
  }

  /**
   * The query parameters, of the service and of the page's URL alike. A choice that is the default is false.
   * @returns {[string, string | false][]}
   */
  #choices() {
    const sorted = this.#section.querySelector("[aria-sort]");
    const column = sorted ? columnOf(sorted) : "name";
    const isDescending = sorted?.getAttribute("aria-sort") === "descending";
    const choices = {
      search: this.#search.value,
      attention: this.#attention?.checked === true && "1",
      sort: (column !== "name" || isDescending) && column,
      descending: isDescending && "1",
      page: this.#page > 0 && `${this.#page}`,
    };
    return Object.entries(choices).map(([name, value]) => [`${this.#section.id}-${name}`, value]);
  }

  /** Anyone can write a URL, so what the controls could not have chosen is passed over. */
  #recallChoices() {
    /** @type {(name: string) => string | null} */
    const choice = (name) => recall(`${this.#section.id}-${name}`);
    this.#search.value = (choice("search") ?? "").slice(0, this.#search.maxLength);
    if (this.#attention) this.#attention.checked = choice("attention") !== null;
    const sorted = this.#headers().find((header) => columnOf(header) === choice("sort"));
    if (sorted) this.#sortBy(sorted, choice("descending") === null);
    if (/^\d{1,6}$/.test(choice("page") ?? "")) this.#page = Number(choice("page"));
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#page = Math.max(0, Math.min(page, this.#pages - 1));
    this.#isChanging = true;
    for (const [name, value] of this.#choices()) remember(name, value);
    this.#options.changed();
  }

  /** @param {HTMLElement} header */
  #toggleOrder(header) {
    const order = header.getAttribute("aria-sort");
    this.#sortBy(header, order ? order === "descending" : ASCENDING_FIRST.includes(columnOf(header)));
    this.#turnTo(0);
  }

  /**
   * @param {HTMLElement} header
   * @param {boolean} isAscending
   */
  #sortBy(header, isAscending) {
    find("[aria-sort]", this.#section).removeAttribute("aria-sort");
    header.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  }
}

/** @type {(header: Element) => string} */
const columnOf = (header) => find("button", header).dataset.sort ?? "";
