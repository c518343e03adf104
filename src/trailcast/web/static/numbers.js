// Sums, and numbers as the page writes them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SIGNED = new Intl.NumberFormat("en", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const MOMENT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

export const count = (number) => (number < 100_000 ? Math.round(number).toLocaleString("en") : COMPACT.format(number));

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

/** A difference of two shares, in percentage points. */
export const points = (difference) => SIGNED.format(100 * difference).replace("-", "−");

export const moment = (milliseconds) => MOMENT.format(milliseconds);

export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
