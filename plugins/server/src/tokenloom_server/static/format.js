export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** JSON has no -Infinity, so a log-probability of null is a probability of 0. */
export const probability = (logprob) => (logprob == null ? 0 : Math.exp(logprob));

export function percent(share) {
  if (share === 0) return "0%";
  if (share < 0.001) return "<0.1%";
  return share >= 0.9995 ? "100%" : `${(share * 100).toFixed(1)}%`;
}

const MARKS = { " ": "·", "\n": "↵", "\t": "⇥" };

/** A token's text with its blanks and control characters made visible. */
export function visible(text) {
  const mark = (character) => MARKS[character] ?? `\\u{${character.codePointAt(0).toString(16)}}`;
  return text.replace(/[\p{Z}\p{Cc}\p{Cf}]/gu, mark) || "∅";
}
