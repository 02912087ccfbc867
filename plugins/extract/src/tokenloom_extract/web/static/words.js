// What can be selected. A date, an amount or an address is one word, and other punctuation stands alone.

const UNSPACED =
  "[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}]";
const LETTERS = `(?:(?!${UNSPACED})[\\p{L}\\p{N}\\p{M}])+`;
const JOINT = "[-./'’@_+]|(?<=\\d)[,:\\u00a0\\u2009\\u202f](?=\\d)";
const WORD = new RegExp(`(?:(?<!\\S)[-−+](?=\\d))?${LETTERS}(?:(?:${JOINT})${LETTERS})*|\\S\\p{M}*`, "gu");

/** `[start, end]` of each word, in code points. */
export function wordsIn(text) {
  let [units, points] = [0, 0];
  return Array.from(text.matchAll(WORD), ({ 0: word, index }) => {
    // What lies between words is white space, of one unit each.
    const start = points + index - units;
    [units, points] = [index + word.length, start + [...word].length];
    return [start, points];
  });
}

/** The index of the first span that ends after `offset`, or the number of spans. */
export function indexAt(spans, offset) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle][1] > offset) high = middle;
    else low = middle + 1;
  }
  return low;
}

export const distance = ({ left, top, right, bottom }, x, y) =>
  Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
