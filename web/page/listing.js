// A list with a search box, sortable columns and pages. The service does the searching, sorting and paging.

import { find, having, make, update } from "./dom.js";
import { number } from "./format.js";

/** @import { Page } from "./service.js" */

const TYPING_PAUSE_MS = 150;

/** Columns that sort upwards at the first click. The rest put the largest first. */
const ASCENDING_FIRST = ["name", "state", "available"];

/** @template Row */
export class Listing {
  #page = 0;
  #pages = 1;
  #range = make("span.range.quiet");
  #previous = make("button.previous", "Previous");
  #next = make("button.next", "Next");
  #empty = make("p.empty");
  #pager;
  #section;
  #search;
  #row;
  #whenEmpty;
  #changed;

  /**
   * @param {string} name The section's ID, and the prefix of its query parameters.
   * @param {(row: Row) => HTMLElement} row
   * @param {string} whenEmpty
   * @param {() => void} changed Called when the viewer wants other rows.
   */
  constructor(name, row, whenEmpty, changed) {
    this.#section = find(`#${name}`);
    this.#search = /** @type {HTMLInputElement} */ (find("[type=search]", this.#section));
    this.#row = row;
    this.#whenEmpty = whenEmpty;
    this.#changed = changed;
    this.#pager = having(make("nav.pager", this.#range, this.#previous, this.#next), {
      "aria-label": `Pages of ${name}`,
      hidden: "",
    });
    this.#section.append(this.#empty, this.#pager);

    let typing = 0;
    this.#section.addEventListener("input", () => {
      this.#page = 0;
      clearTimeout(typing);
      typing = setTimeout(changed, TYPING_PAUSE_MS);
    });
    this.#previous.addEventListener("click", () => this.#turnTo(this.#page - 1));
    this.#next.addEventListener("click", () => this.#turnTo(this.#page + 1));
    for (const header of this.#section.querySelectorAll("th")) {
      find("button", header).addEventListener("click", () => this.#sortBy(header));
    }
  }

  /** @param {URLSearchParams} query */
  addTo(query) {
    /** @type {(name: string, value?: string) => void} */
    const add = (name, value = "") => query.set(`${this.#section.id}-${name}`, value);
    const sorted = this.#section.querySelector("[aria-sort]");
    if (sorted) add("sort", find("button", sorted).dataset.sort);
    if (sorted?.getAttribute("aria-sort") === "descending") add("descending");
    if (this.#section.querySelector(":checked")) add("attention");
    add("search", this.#search.value);
    add("page", `${this.#page}`);
  }

  /** @param {Page<Row>} page */
  show({ rows, first, matching, all, page, pages }) {
    this.#pages = pages;
    this.#page = Math.min(this.#page, pages - 1);
    update(find(".rows", this.#section), ...rows.map(this.#row));
    update(this.#empty, matching === 0 && (all === 0 ? this.#whenEmpty : "Nothing matches."));
    update(this.#range, `${number(first + 1)}–${number(first + rows.length)} of ${number(matching)}`);
    this.#pager.hidden = pages === 1;
    // Not `disabled`, which would take the keyboard's focus away on the last page.
    having(this.#previous, { "aria-disabled": `${page === 0}` });
    having(this.#next, { "aria-disabled": `${page === pages - 1}` });
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#page = Math.max(0, Math.min(page, this.#pages - 1));
    this.#changed();
  }

  /** @param {HTMLElement} header */
  #sortBy(header) {
    const order = header.getAttribute("aria-sort");
    const column = find("button", header).dataset.sort ?? "";
    const ascending = order ? order === "descending" : ASCENDING_FIRST.includes(column);
    find("[aria-sort]", this.#section).removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    this.#turnTo(0);
  }
}
